package e2e

import (
	"errors"
	"fmt"
	"os"
	"testing"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/e2e/sandbox/machine"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shapes"
	"github.com/keelson-io/keelson/modules/lifecycle"
	"github.com/keelson-io/keelson/modules/shuffle"
)

// blackBox holds, for each module, a test that needs only an install with kind/values.yaml.
func blackBox() map[string]func(*testing.T, *Cluster) {
	return map[string]func(*testing.T, *Cluster){
		"scheduler": bindsOnlyWhatFitsAZone, "shuffle": guardsItsServers, "lifecycle": taintsEvictsAndRecovers, "ray": protectsANewCluster,
	}
}

// blackBoxConfig is kind/values.yaml as a configuration file.
func blackBoxConfig(t *testing.T) string {
	var values struct{ Config map[string]any }
	text, err := os.ReadFile("kind/values.yaml")
	Must(t, errors.Join(err, yaml.Unmarshal(text, &values)))
	text, err = yaml.Marshal(values.Config)
	Must(t, err)
	return ConfigFile(t, string(text))
}

func TestAnInstalledKeelsonWorks(t *testing.T) {
	t.Parallel()
	kubeconfig := os.Getenv(ExistingCluster)
	if kubeconfig == "" {
		kubeconfig = bin.Start(t, "--config", blackBoxConfig(t)).Kubeconfig
	}
	c := bin.Connect(t, kubeconfig)
	for module, test := range blackBox() {
		t.Run(module, func(t *testing.T) { test(t, c) })
	}
	awaitStatus(t, c, true, "the leader is")
}

// awaitStatus waits for "keelson status" to pass or fail, and to say all of parts.
func awaitStatus(t *testing.T, c *Cluster, passes bool, parts ...string) {
	t.Helper()
	Eventually(t, func() error {
		out, err := c.Run(t, "status", "--stale-after", "3s")
		return errors.Join(Want("the success of\n"+out, err == nil, passes), contains(out, parts...))
	})
}

// briefly creates an object for the length of a test.
func briefly[T client.Object](t *testing.T, c *Cluster, obj T) T {
	t.Helper()
	Must(t, c.Create(t.Context(), obj))
	c.DeleteAfterTest(t, obj)
	return obj
}

// bareNode has no kubelet, and a taint that keeps off other pods.
func bareNode(t *testing.T, c *Cluster, labels map[string]string) *corev1.Node {
	room := machine.Amounts{corev1.ResourceCPU: 16, corev1.ResourceMemory: 64 << 30, corev1.ResourcePods: 10}.List()
	return briefly(t, c, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "keelson-e2e-", Labels: labels},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "example.com/e2e", Effect: corev1.TaintEffectNoSchedule}}},
		Status:     corev1.NodeStatus{Capacity: room, Allocatable: room},
	})
}

func tolerant(namespace string, pod *corev1.Pod) *corev1.Pod {
	pod.Namespace, pod.UID, pod.Spec.Tolerations = namespace, "", []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	pod.Spec.TerminationGracePeriodSeconds = new(int64(0))
	return pod
}

func bindsOnlyWhatFitsAZone(t *testing.T, c *Cluster) {
	namespace := c.Namespace(t)
	node := bareNode(t, c, map[string]string{corev1.LabelHostname: namespace})
	submit := func(name, cpus string) *corev1.Pod {
		return briefly(t, c, tolerant(namespace, on(namespace, shapes.Pod(name, cpus))))
	}
	fits := submit("fits", "6")
	awaitRefusal(t, c, fits, "no topology report")

	zone := machine.Zone{CPUs: 8, ReservedCPUs: 1, Memory: 32 << 30}
	m, err := machine.New(machine.Spec{Policy: "single-numa-node", Scope: "container", Zones: []machine.Zone{zone, zone}, ThreadsPerCore: 2})
	Must(t, err)
	briefly(t, c, m.NRT(node.Name))
	Eventually(t, func() error {
		return Want("the pod's node", Read[corev1.Pod](t, c, namespace, fits.Name).Spec.NodeName, node.Name)
	})
	awaitRefusal(t, c, submit("too-wide", "8"), "zone 0 has 1, zone 1 has 7 free")
}

// guardsItsServers runs a program that never answers, which is a server that may hold data.
func guardsItsServers(t *testing.T, c *Cluster) {
	const idle = `{image: "busybox:1.37", command: [sleep, infinity]}`
	s := newService(t, c).edit(`{coordinator: ` + idle + `, shuffleServer: ` + idle + `}`).edit(`{shuffleServer: {replicas: 1}}`).apply()
	server := s.server(0)
	awaitPhase(t, c, server, corev1.PodRunning)
	err := s.remove(server)
	Must(t, errors.Join(refused(err, "may hold data"), Want("whether it says to try again", apierrors.IsTooManyRequests(err), true)))
	Eventually(t, func() error { return contains(s.exclusions().Data["exclude_nodes"], serverID(server)) })

	rss := s.rss()
	Must(t, c.Delete(t.Context(), rss))
	Eventually(t, func() error {
		for _, pod := range s.servers() {
			_ = c.TryMerge(t.Context(), &pod, `{"metadata":{"annotations":{%q:"true"}}}`, shuffle.ForceAnnotation)
		}
		return gone(t, c, rss)()
	})
}

func taintsEvictsAndRecovers(t *testing.T, c *Cluster) {
	p := &pool{T: t, c: c, namespace: "keelson-e2e"}
	Must(t, client.IgnoreAlreadyExists(c.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: p.namespace}})))
	Read[corev1.ServiceAccount](t, c, p.namespace, "default")
	place := func(app string, node *corev1.Node) *corev1.Pod {
		pod := tolerant(p.namespace, shapes.Pod(app+"-"+node.Name, "1"))
		pod.Labels, pod.Spec.NodeName = map[string]string{"app": app}, node.Name
		return p.setReady(briefly(t, c, pod), true)
	}
	scope := func() map[string]string { return map[string]string{"keelson.io/e2e-agent": "true"} }
	sick, well := bareNode(t, c, scope()), bareNode(t, c, scope())
	agent, victim, bystander := place("e2e-agent", sick), place("e2e-victim", sick), place("e2e-victim", well)
	place("e2e-agent", well)
	Eventually(t, func() error {
		return contains(Read[corev1.Node](t, c, "", sick.Name).Annotations[lifecycle.HealthAnnotation], "e2e")
	})
	tainted := func(want bool) func() error {
		return func() error {
			return Want("whether the node is tainted", contains(fmt.Sprint(Read[corev1.Node](t, c, "", sick.Name).Spec.Taints), lifecycle.TaintKey) == nil, want)
		}
	}
	p.setReady(agent, false)
	Eventually(t, tainted(true))
	p.awaitEvicted(victim)
	p.setReady(agent, true)
	Eventually(t, tainted(false))
	Must(t, p.spared(bystander))
}

func protectsANewCluster(t *testing.T, c *Cluster) {
	cluster, _ := createRay(t, c, c.Namespace(t))
	c.DeleteAfterTest(t, cluster)
	Must(t, Want("the auth mode", cluster.Spec.AuthOptions.Mode, rayv1.AuthModeToken))
	Read[corev1.Secret](t, c, cluster.Namespace, demoCA)
	Read[networkingv1.NetworkPolicy](t, c, cluster.Namespace, demoHeadPolicy)
}
