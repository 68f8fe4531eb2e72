//go:build release

package install_test

import (
	"errors"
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

func TestClustersFromTheLastReleaseKeepTheirPodsTokenAndCA(t *testing.T) {
	c, released := startReleased(t)
	raytest.RunKubeRay(t, c)
	plain, own := Example(t, "ray.yaml", c.Namespace(t))[0], raytest.Sample(t, "own-lists.yaml", c.Namespace(t))
	Must(t, errors.Join(unstructured.SetNestedField(own.Object, "2.54.0", "spec", "rayVersion"),
		unstructured.SetNestedField(plain.Object, "Recreate", "spec", "upgradeStrategy", "type")))
	state := func(namespace string) string {
		raytest.AwaitPods(t, c, namespace)
		kept := []string{string(Read[corev1.Secret](t, c, namespace, raytest.DemoCA).Data["ca.key"]), string(Read[corev1.Secret](t, c, namespace, "demo").Data["auth_token"])}
		for _, pod := range c.Pods(t, namespace) {
			kept = append(kept, string(pod.UID))
		}
		return strings.Join(kept, " | ")
	}
	before := map[string]string{}
	for _, cluster := range []*unstructured.Unstructured{plain, own} {
		namespace := cluster.GetNamespace()
		c.ApplyAll(t, FromYAML(t, namespace, "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny}, spec: {podSelector: {}, policyTypes: [Ingress]}}"))
		Eventually(t, func() error { return c.Create(t.Context(), cluster.DeepCopy()) })
		before[namespace] = state(namespace)
		raytest.AwaitOpenPorts(t, c, namespace, "demo", namespace, "dashboard client")
	}
	Must(t, released.Stop())

	c.Daemon(t)
	for _, manifest := range []*unstructured.Unstructured{plain, own} {
		namespace := manifest.GetNamespace()
		raytest.AwaitOpenPorts(t, c, namespace, "demo", namespace, "")
		// A sync of the manifest, and then the autoscaler's patch.
		body, err := manifest.MarshalJSON()
		cluster := Read[rayv1.RayCluster](t, c, namespace, "demo")
		Must(t, errors.Join(err, c.TryMerge(t.Context(), cluster, "%s", body), raytest.Synced(t, c, manifest),
			c.Patch(t.Context(), cluster, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"replace","path":"/spec/workerGroupSpecs/0/replicas","value":3}]`)))))
		Must(t, Contains(state(namespace), strings.Split(before[namespace], " | ")...))
	}
}

func TestUpgradingFromTheLastReleaseRestartsNoUnifflePod(t *testing.T) {
	c, released := startReleased(t)
	const paths = `{hostPathMounts: {/a: /a}, securityContext: {fsGroup: 1000}}`
	s := shuffletest.NewService(t, c).Edit(`{coordinator: ` + paths + `, shuffleServer: ` + paths + `}`).Edit(`{shuffleServer: {replicas: 2}}`).Apply().Settle()
	before, busy := s.UIDs(), s.Hold(0, "app")
	s.KeepsRefusing(busy, "to end")
	Must(t, released.Stop())

	c.Daemon(t)
	s.SawEverything()
	s.KeepsRefusing(busy, "to end")
	Must(t, errors.Join(Want("the pods", s.UIDs(), before), s.Condition("ServersSynced", "ServersSynced"), Want("working servers", s.RSS().Status.WorkingServers, 1)))

	// The drain that was under way ends, and the user's next rollout brings the new pods.
	s.End(busy, "app")
	s.Recycle(0)
	Must(t, Want("ports before the rollout", len(s.Server(0).Spec.Containers[0].Ports), 2))
	s.Edit(shuffletest.Upgraded).Apply().AwaitImages("0.10.1 0.10.1")
	Must(t, errors.Join(Want("ports after it", len(s.Server(0).Spec.Containers[0].Ports), 3), Want("lost data", len(s.LostData()), 0)))
}
