package install_test

import (
	"os"
	"slices"
	"testing"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/lifecycle"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// blackBox holds, for each module, a test that needs only an install with kind/values.yaml.
func blackBox() map[string]func(*testing.T, *Cluster) {
	return map[string]func(*testing.T, *Cluster){
		"scheduler": bindsOnlyWhatFitsAZone,
		"shuffle":   guardsItsServers,
		"lifecycle": taintsEvictsAndRecovers,
		"ray":       protectsANewCluster,
	}
}

// blackBoxConfig is kind/values.yaml as a configuration file.
func blackBoxConfig(t *testing.T) string {
	var values struct{ Config map[string]any }
	Must(t, yaml.Unmarshal([]byte(ReadFile(t, "../kind/values.yaml")), &values))
	text, err := yaml.Marshal(values.Config)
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
	AwaitStatus(t, c, true, "the leader is")
}

// tolerant lets a pod onto a BareNode, and lets it be deleted with no kubelet to confirm that.
func tolerant(namespace string, pod *corev1.Pod) *corev1.Pod {
	pod.Namespace = namespace
	pod.UID = ""
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	pod.Spec.TerminationGracePeriodSeconds = new(int64(0))
	return pod
}

func bindsOnlyWhatFitsAZone(t *testing.T, c *Cluster) {
	namespace := c.Namespace(t)
	node := BareNode(t, c, map[string]string{corev1.LabelHostname: namespace})
	submit := func(name, cpus string) *corev1.Pod {
		return CreateForTest(t, c, tolerant(namespace, OnNode(namespace, shapes.Pod(name, cpus))))
	}
	fits := submit("fits", "6")
	AwaitUnschedulable(t, c, fits, "no topology report")

	zone := machine.Zone{CPUs: 8, ReservedCPUs: 1, Memory: 32 << 30}
	m, err := machine.New(machine.Spec{
		Policy:         "single-numa-node",
		Scope:          "container",
		Zones:          []machine.Zone{zone, zone},
		ThreadsPerCore: 2,
	})
	Must(t, err)
	CreateForTest(t, c, m.NRT(node.Name))
	Eventually(t, func() error {
		return Want("the pod's node", Read[corev1.Pod](t, c, namespace, fits.Name).Spec.NodeName, node.Name)
	})
	AwaitUnschedulable(t, c, submit("too-wide", "8"), "zone 0 has 1, zone 1 has 7 free")
}

// guardsItsServers runs a program that never answers, so keelson must assume that the server holds data.
func guardsItsServers(t *testing.T, c *Cluster) {
	const idle = `{image: "busybox:1.37", command: [sleep, infinity]}`
	s := shuffletest.NewService(t, c).Edit(`{coordinator: ` + idle + `, shuffleServer: ` + idle + `}`)
	s.Edit(`{shuffleServer: {replicas: 1}}`).Apply()
	server := s.Server(0)
	AwaitPhase(t, c, server, corev1.PodRunning)
	err := s.Remove(server)
	Must(t, Refused(err, "may hold data"))
	Must(t, Want("whether it says to try again", apierrors.IsTooManyRequests(err), true))
	Eventually(t, func() error { return Contains(s.Exclusions().Data["exclude_nodes"], shuffletest.ServerID(server)) })

	rss := s.RSS()
	Must(t, c.Delete(t.Context(), rss))
	Eventually(t, func() error {
		for _, pod := range s.Servers() {
			_ = c.TryMerge(t.Context(), &pod, `{"metadata":{"annotations":{%q:"true"}}}`, "keelson.io/force-delete")
		}
		return Gone(t, c, rss)()
	})
}

func taintsEvictsAndRecovers(t *testing.T, c *Cluster) {
	p := &lifecycletest.Pool{T: t, Cluster: c, Namespace: "keelson-e2e"}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: p.Namespace}}
	Must(t, client.IgnoreAlreadyExists(c.Create(t.Context(), namespace)))
	Read[corev1.ServiceAccount](t, c, p.Namespace, "default")
	place := func(app string, node *corev1.Node) *corev1.Pod {
		pod := tolerant(p.Namespace, shapes.Pod(app+"-"+node.Name, "1"))
		pod.Labels = map[string]string{"app": app}
		pod.Spec.NodeName = node.Name
		return p.SetReady(CreateForTest(t, c, pod), true)
	}
	unhealthy := BareNode(t, c, map[string]string{"keelson.io/e2e-agent": "true"})
	healthy := BareNode(t, c, map[string]string{"keelson.io/e2e-agent": "true"})
	agent := place("e2e-agent", unhealthy)
	victim := place("e2e-victim", unhealthy)
	bystander := place("e2e-victim", healthy)
	place("e2e-agent", healthy)
	Eventually(t, func() error {
		return Contains(Read[corev1.Node](t, c, "", unhealthy.Name).Annotations[lifecycle.HealthAnnotation], "e2e")
	})
	awaitTainted := func(want bool) {
		t.Helper()
		Eventually(t, func() error {
			taints := Read[corev1.Node](t, c, "", unhealthy.Name).Spec.Taints
			tainted := slices.ContainsFunc(taints, func(taint corev1.Taint) bool { return taint.Key == lifecycle.TaintKey })
			return Want("whether the node is tainted", tainted, want)
		})
	}

	p.SetReady(agent, false)
	awaitTainted(true)
	p.AwaitEvicted(victim)
	p.SetReady(agent, true)
	awaitTainted(false)
	Must(t, p.Spared(bystander))
}

func protectsANewCluster(t *testing.T, c *Cluster) {
	cluster, _ := raytest.CreateCluster(t, c, c.Namespace(t))
	c.DeleteAfterTest(t, cluster)
	Must(t, Want("the auth mode", cluster.Spec.AuthOptions.Mode, rayv1.AuthModeToken))
	Read[corev1.Secret](t, c, cluster.Namespace, raytest.DemoCA)
	Read[networkingv1.NetworkPolicy](t, c, cluster.Namespace, raytest.DemoHeadPolicy)
}
