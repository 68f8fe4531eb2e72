//go:build release

package install_test

import (
	"os"
	"strings"
	"testing"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
)

// startReleased returns a sandbox in which the last release runs.
func startReleased(t *testing.T) (*Cluster, *daemon.Process) {
	c := bin.Start(t, "--replicas", "0")
	launch, err := daemon.Load(c.Dir)
	Must(t, err)
	released, err := launch.Start(t.Context(), os.Getenv("KEELSON_RELEASED"), c.Dir, "released")
	Must(t, err)
	t.Cleanup(released.Kill)
	return c, released
}

// rayState lists what an upgrade must keep: the CA's key, the token, and the UID of each pod.
func rayState(t *testing.T, c *Cluster, namespace string) []string {
	t.Helper()
	raytest.AwaitPods(t, c, namespace)
	state := []string{
		string(Read[corev1.Secret](t, c, namespace, raytest.DemoCA).Data["ca.key"]),
		string(Read[corev1.Secret](t, c, namespace, "demo").Data["auth_token"]),
	}
	for _, pod := range c.Pods(t, namespace) {
		state = append(state, string(pod.UID))
	}
	return state
}

func TestClustersFromTheLastReleaseKeepTheirPodsTokenAndCA(t *testing.T) {
	const denyAll = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny},
  spec: {podSelector: {}, policyTypes: [Ingress]}}`
	c, released := startReleased(t)
	raytest.RunKubeRay(t, c)
	plain := Example(t, "ray.yaml", c.Namespace(t))[0]
	Must(t, unstructured.SetNestedField(plain.Object, "Recreate", "spec", "upgradeStrategy", "type"))
	ownLists := raytest.Sample(t, "own-lists.yaml", c.Namespace(t))
	Must(t, unstructured.SetNestedField(ownLists.Object, "2.54.0", "spec", "rayVersion"))
	manifests := map[string]*unstructured.Unstructured{"a plain cluster": plain, "a cluster with lists of its own": ownLists}

	before := map[string][]string{}
	for name, manifest := range manifests {
		namespace := manifest.GetNamespace()
		c.ApplyAll(t, FromYAML(t, namespace, denyAll))
		Eventually(t, func() error { return c.Create(t.Context(), manifest.DeepCopy()) })
		before[name] = rayState(t, c, namespace)
		raytest.AwaitOpenPorts(t, c, namespace, "demo", namespace, "dashboard client")
	}
	Must(t, released.Stop())
	c.Daemon(t)

	for name, manifest := range manifests {
		namespace := manifest.GetNamespace()
		t.Run(name+" no longer opens ports that another policy closed", func(t *testing.T) {
			raytest.AwaitOpenPorts(t, c, namespace, "demo", namespace, "")
		})
		t.Run(name+" keeps them through a sync and the autoscaler's patch", func(t *testing.T) {
			body, err := manifest.MarshalJSON()
			Must(t, err)
			cluster := Read[rayv1.RayCluster](t, c, namespace, "demo")
			c.Merge(t, cluster, "%s", body)
			Must(t, raytest.Synced(t, c, manifest))
			scale := []byte(`[{"op":"replace","path":"/spec/workerGroupSpecs/0/replicas","value":3}]`)
			Must(t, c.Patch(t.Context(), cluster, client.RawPatch(types.JSONPatchType, scale)))
			Must(t, Contains(strings.Join(rayState(t, c, namespace), " "), before[name]...))
		})
	}
}

func TestUpgradingFromTheLastReleaseRestartsNoUnifflePod(t *testing.T) {
	const paths = `{hostPathMounts: {/a: /a}, securityContext: {fsGroup: 1000}}`
	c, released := startReleased(t)
	service := shuffletest.NewService(t, c).Edit(`{coordinator: ` + paths + `, shuffleServer: ` + paths + `}`)
	service.Edit(`{shuffleServer: {replicas: 2}}`).Apply().Settle()
	before := service.UIDs()
	busy := service.Hold(0, "app")
	service.KeepsRefusing(busy, "to end")
	Must(t, released.Stop())
	c.Daemon(t)
	service.SawEverything()

	step := func(name string, run func(t *testing.T, s *shuffletest.Service)) {
		Step(t, name, func(t *testing.T) { run(t, service.In(t)) })
	}
	step("the drain that was under way goes on", func(t *testing.T, s *shuffletest.Service) {
		s.KeepsRefusing(busy, "to end")
		Must(t, Want("working servers", s.RSS().Status.WorkingServers, 1))
	})
	step("no pod is replaced or counts as out of date", func(t *testing.T, s *shuffletest.Service) {
		Must(t, Want("the pods", s.UIDs(), before))
		Must(t, s.Condition("ServersSynced", "ServersSynced"))
	})
	step("an evicted server comes back from the old template", func(t *testing.T, s *shuffletest.Service) {
		s.End(busy, "app")
		s.Recycle(0)
		Must(t, Want("ports", len(s.Server(0).Spec.Containers[0].Ports), 2))
	})
	step("the user's next rollout brings the new template", func(t *testing.T, s *shuffletest.Service) {
		s.Edit(shuffletest.Upgraded).Apply().AwaitImages("0.10.1 0.10.1")
		Must(t, Want("ports", len(s.Server(0).Spec.Containers[0].Ports), 3))
		Must(t, Want("lost data", len(s.LostData()), 0))
	})
}
