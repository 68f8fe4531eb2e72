package scheduler_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	pluginsv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/scheduler/schedulertest"
	"github.com/keelson-io/keelson/modules/scheduler/gangs"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

type explanation struct {
	Fits          bool
	Cause, Advice string
}

func runForJSON[T any](t *testing.T, c *Cluster, args ...string) (result T) {
	t.Helper()
	out, err := c.Run(t, append(args, "--output", "json")...)
	if err := errors.Join(err, json.Unmarshal([]byte(out), &result)); err != nil {
		t.Fatalf("keelson %v: %v\n%s", args, err, out)
	}
	return result
}

// awaitCurrentReports waits until the reports have each aligned pod that is bound, and no pod that has gone.
// Before that, a command is less certain than the daemon.
func awaitCurrentReports(t *testing.T, c *Cluster) {
	t.Helper()
	anyUID := regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	Eventually(t, func() error {
		var text strings.Builder
		var nodes corev1.NodeList
		Must(t, c.List(t.Context(), &nodes))
		for _, node := range nodes.Items {
			report := schedulertest.ReadReport(t, c, node.Name)
			_, _ = fmt.Fprint(&text, report.Attributes, report.Zones)
		}
		reported := sets.New(anyUID.FindAllString(text.String(), -1)...)
		var lacking []string
		for _, pod := range c.Pods(t, metav1.NamespaceAll) {
			if pod.Spec.NodeName != "" && kubelet.DemandOf(&pod) != nil && !reported.Has(string(pod.UID)) {
				lacking = append(lacking, pod.Name)
			}
			reported.Delete(string(pod.UID))
		}
		return errors.Join(Want("the unreported pods", fmt.Sprint(lacking), "[]"), Want("the reported pods that have gone", len(reported), 0))
	})
}

// crowdedCluster has a tainted node-0, a cordoned node-1, a node-2 with 5 CPUs free in each zone, and an empty node-3.
func crowdedCluster(t *testing.T) *Cluster {
	c := bin.Start(t, "--nodes", "4", "--report", "keelson", "--report-lag", "0s")
	c.Merge(t, Read[corev1.Node](t, c, "", "node-0"), `{"spec":{"taints":[{"key":"dedicated","effect":"NoSchedule"}]}}`)
	c.Merge(t, Read[corev1.Node](t, c, "", "node-1"), `{"spec":{"unschedulable":true}}`)
	for _, name := range []string{"a", "b"} {
		pod := OnNode("node-2", shapes.Pod(name, "10"))
		pod.Labels = map[string]string{"app": "resident"}
		if name == "a" {
			pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
		}
		AwaitPhase(t, c, CreatePod(t, c, metav1.NamespaceDefault, pod), corev1.PodRunning)
	}
	return c
}

// obstacles are changes to a pod that may keep it Pending, depending on its node and on one another.
func obstacles() []func(*corev1.Pod) {
	resized := func(container string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Resources = shapes.Pod("", container).Spec.Containers[0].Resources
		}
	}
	nearResidents := []corev1.PodAffinityTerm{{
		TopologyKey:   corev1.LabelHostname,
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "resident"}},
	}}
	return []func(*corev1.Pod){
		resized("200"), resized("20"), resized("8"), resized("1 gpu=1"),
		func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"pool": "none"} },
		func(pod *corev1.Pod) {
			pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		},
		func(pod *corev1.Pod) {
			pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/gate"}}
		},
		func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
		},
		func(pod *corev1.Pod) { pod.Labels = map[string]string{pluginsv1alpha1.PodGroupLabel: pod.Name} },
		func(pod *corev1.Pod) {
			claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "missing"}
			pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
		},
		func(pod *corev1.Pod) {
			pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: nearResidents}}
		},
		func(pod *corev1.Pod) {
			pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: nearResidents}}
		},
	}
}

func TestExplainAgreesWithTheRunningScheduler(t *testing.T) {
	t.Parallel()
	c := crowdedCluster(t)
	r := rand.New(rand.NewPCG(1, 2))
	all := obstacles()
	advice := map[string]int{}
	// Each obstacle is tried on each of the four nodes and on any node, at times with a second one.
	for _, i := range r.Perm(5 * len(all)) {
		pod := shapes.Pod(fmt.Sprint("random-", i), "2")
		if node := i / len(all); node < 4 {
			OnNode(fmt.Sprint("node-", node), pod)
		}
		all[i%len(all)](pod)
		if r.IntN(4) == 0 {
			all[r.IntN(len(all))](pod)
		}
		awaitCurrentReports(t, c)
		foretold := runForJSON[explanation](t, c, "explain", "--filename", FileOf(t, pod))
		advice[foretold.Advice]++
		CreatePod(t, c, metav1.NamespaceDefault, pod)
		if foretold.Fits {
			AwaitPhase(t, c, pod, corev1.PodRunning)
			awaitCurrentReports(t, c)
		} else {
			awaitSameCause(t, c, pod, foretold)
		}
		Must(t, c.Delete(t.Context(), pod))
		Eventually(t, Gone(t, c, pod))
	}
	Must(t, Want(fmt.Sprint("whether most kinds of cause came up in ", advice), len(advice) >= 10, true))
}

// awaitSameCause waits for the scheduler to say what explain said before the pod was created.
func awaitSameCause(t *testing.T, c *Cluster, pod *corev1.Pod, foretold explanation) {
	t.Helper()
	switch {
	case len(pod.Spec.SchedulingGates) > 0:
		Must(t, Contains(foretold.Cause, "scheduling gates"))
	case pod.Labels[pluginsv1alpha1.PodGroupLabel] != "":
		c.AwaitEvent(t, pod.Namespace, gangs.WaitingReason, foretold.Cause)
	default:
		AwaitUnschedulable(t, c, pod, foretold.Cause)
	}
	Must(t, Want("the explanation of "+pod.Name, runForJSON[explanation](t, c, "explain", pod.Name), foretold))
	Must(t, Want("whether there is advice for "+foretold.Cause, foretold.Advice != "", true))
}

func TestExplainServesEveryoneWhoAsks(t *testing.T) {
	t.Parallel()
	c := crowdedCluster(t)
	tenant := c.Namespace(t)
	waiting := CreatePod(t, c, tenant, OnNode("node-2", shapes.Pod("waits", "8")))
	AwaitUnschedulable(t, c, waiting, "cannot align")
	says := func(t *testing.T, args []string, parts ...string) {
		t.Helper()
		Eventually(t, func() error {
			out, _ := c.Run(t, args...)
			return Contains(out, parts...)
		})
	}

	t.Run("a tenant gets the cause, and no name of another's pod", func(t *testing.T) {
		c.ApplyAll(t, FromYAML(t, tenant, `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader},
  rules: [{apiGroups: [""], resources: [pods, events], verbs: [get, list]}]}`))
		Must(t, c.Create(t.Context(), &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: "reader"},
			RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: "reader"},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "tenant"}},
		}))
		args := []string{"explain", "waits", "--namespace", tenant, "--kubeconfig", c.KubeconfigAs(t, "tenant")}
		says(t, args, "it needs 8 cpu", "What to do", "the scheduler's own last verdict")
		out, err := c.Run(t, args...)
		Must(t, errors.Join(err, Want("whether another's pod is named", Contains(out, "default/") == nil, false)))
	})
	t.Run("the viewer role is enough for each command", func(t *testing.T) {
		Must(t, c.Create(t.Context(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: "on-call"},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "keelson-viewer"},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "on-call"}},
		}))
		kubeconfig := c.KubeconfigAs(t, "on-call")
		for part, args := range map[string][]string{
			"NODES":                 {"explain", "waits", "--namespace", tenant},
			"2 more such pod(s)":    {"capacity", "--cpu", "10", "--memory", "1Gi"},
			"pods in zone 0":        {"topology"},
			"4 of 4 nodes report":   {"status"},
			"node-3":                {"nodes", "list"},
			"default/a":             {"nodes", "describe", "node-2"},
			"nothing would replace": {"nodes", "plan-drain", "node-2"},
		} {
			Eventually(t, func() error {
				out, err := c.Run(t, append(args, "--kubeconfig", kubeconfig)...)
				return errors.Join(err, Contains(out, part), Want("a refusal in\n"+out, Contains(out, "forbidden") == nil, false))
			})
		}
	})
	t.Run("a gang that fits by totals but not by zones", func(t *testing.T) {
		gang := schedulertest.NewGang(schedulertest.Plugins, tenant, "gang", "10", "10", "10").Create(t, c)
		AwaitUnschedulable(t, c, gang.Member(gang.Members[0]), "needs 3 members at once: 2 fit")
		says(t, []string{"explain", "gang-0", "--namespace", tenant}, "cannot be placed", "needs 3 members at once: 2 fit")
	})
	t.Run("a workload", func(t *testing.T) {
		c.ApplyAll(t, Example(t, "numa.yaml", tenant)...)
		says(t, []string{"explain", "deployment/pinned", "--namespace", tenant}, "untolerated taint")
	})
	t.Run("a pod that no zone could hold needs attention", func(t *testing.T) {
		AwaitUnschedulable(t, c, CreatePod(t, c, tenant, shapes.Pod("huge", "20")), numa.OversizedNote)
		AwaitStatus(t, c, false, "even an empty one: "+tenant+"/huge")
	})
	t.Run("an error names the namespace", func(t *testing.T) {
		says(t, []string{"explain", "waits"}, "in namespace default", "not found")
	})
}

func TestStatusNamesPodsThatWouldWaitForEver(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "1", "--unreported-nodes", "1", "--replicas", "0")
	pod := CreatePod(t, c, metav1.NamespaceDefault, shapes.Pod("waits", "2"))
	off := c.Daemon(t, "--modules", "*,-scheduler")
	AwaitStatus(t, c, false, "set modules.scheduler.enabled", "default/waits")
	Must(t, off.Stop())

	c.Daemon(t)
	AwaitUnschedulable(t, c, pod, "no topology report")
	AwaitStatus(t, c, false, "reporter.enabled", "unconstrainedNodes", "default/waits")
}
