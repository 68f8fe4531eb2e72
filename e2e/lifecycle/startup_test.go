package lifecycle_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

const startupTaint = "example.com/starting"

func TestNoNewNodeGetsAPodBeforeItsAgentsAreReady(t *testing.T) {
	t.Parallel()
	const nodeCount = 100
	agents := []string{"network", "gpu"}
	c := bin.Start(t, "--nodes", "0", "--replicas", "0")
	p := &lifecycletest.Pool{T: t, Cluster: c, Namespace: c.Namespace(t)}
	p.Configure("",
		"name: network, selector: app=network, startupGrace: 1h, startupTaint: "+startupTaint,
		"name: gpu, selector: app=gpu, startupGrace: 1h, startupTaint: "+startupTaint)
	c.Daemon(t, "--modules", "lifecycle,scheduler", "--config", p.Config)
	// One watch gives the order in which agents became Ready and pods were bound.
	pods, err := c.Watch(t.Context(), &corev1.PodList{}, client.InNamespace(p.Namespace))
	Must(t, err)
	events := make(chan watch.Event, 20*nodeCount)
	go func() {
		for event := range pods.ResultChan() {
			events <- event
		}
		close(events)
	}()
	opened := watchOpenings(t, c, nodeCount)

	for i := range 2 * nodeCount {
		CreatePod(t, c, p.Namespace, bareShape(fmt.Sprint("backlog-", i)))
	}
	readyAt := map[string]time.Time{}
	for _, agent := range agents {
		for i := range nodeCount {
			if agent == agents[0] {
				Must(t, c.Create(t.Context(), closedNode(p, i, len(agents)+1)))
			}
			pod := bareShape(fmt.Sprint(agent, "-", i))
			pod.Labels = map[string]string{"app": agent}
			pod.Spec.NodeName = p.NodeName(i)
			p.SetReady(CreatePod(t, c, p.Namespace, pod), true)
			readyAt[p.NodeName(i)] = time.Now()
		}
	}

	readyAgents := map[string][]string{}
	served := map[string]bool{}
	timeout := time.After(2 * time.Minute)
	for len(served) < nodeCount {
		select {
		case <-timeout:
			t.Fatalf("only %d nodes got a pod", len(served))
		case event := <-events:
			pod := event.Object.(*corev1.Pod)
			node, agent := pod.Spec.NodeName, pod.Labels["app"]
			if agent == "" && node != "" {
				Must(t, Want("the Ready agents when "+node+" got a pod", fmt.Sprint(readyAgents[node]), fmt.Sprint(agents)))
				served[node] = true
			} else if podutil.IsPodReady(pod) && !slices.Contains(readyAgents[node], agent) {
				readyAgents[node] = append(readyAgents[node], agent)
			}
		}
	}
	var slowest time.Duration
	for node, at := range <-opened {
		slowest = max(slowest, at.Sub(readyAt[node]))
	}
	t.Logf("the slowest node opened %s after its last agent was Ready", slowest.Round(time.Millisecond))
}

// bareShape asks for nothing, and tolerates the taint that the API server puts on a node with no kubelet.
func bareShape(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PodSpec{
			SchedulerName: "keelson",
			Containers:    []corev1.Container{{Name: "c0", Image: "app"}},
			Tolerations:   []corev1.Toleration{{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists}},
		},
	}
}

func closedNode(p *lifecycletest.Pool, i, maxPods int) *corev1.Node {
	room := corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(int64(maxPods), resource.DecimalSI)}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: p.NodeName(i), Labels: map[string]string{"pool": p.Namespace}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: startupTaint, Effect: corev1.TaintEffectNoSchedule}}},
		Status:     corev1.NodeStatus{Capacity: room, Allocatable: room},
	}
}

// watchOpenings sends when each node lost the start-up taint, once count of them have.
func watchOpenings(t *testing.T, c *Cluster, count int) <-chan map[string]time.Time {
	nodes, err := c.Watch(t.Context(), &corev1.NodeList{})
	Must(t, err)
	result := make(chan map[string]time.Time, 1)
	go func() {
		openedAt := map[string]time.Time{}
		defer func() { result <- openedAt }()
		for event := range nodes.ResultChan() {
			node, isNode := event.Object.(*corev1.Node)
			if !isNode {
				return
			}
			closed := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == startupTaint })
			if !closed && openedAt[node.Name].IsZero() {
				openedAt[node.Name] = time.Now()
			}
			if len(openedAt) == count {
				return
			}
		}
	}()
	return result
}
