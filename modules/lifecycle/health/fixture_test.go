package health

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keelson-io/keelson/modules/lifecycle/handler"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
)

// at returns a time, counted from the creation of every test node.
func at(offset time.Duration) time.Time { return time.Unix(1e9, 0).Add(offset) }

func testConfig() settings.Lifecycle {
	return settings.Lifecycle{
		MaxUnhealthy:        intstr.FromString("20%"),
		MaxUnhealthyPerZone: intstr.FromString("55%"),
		CoolDown:            metav1.Duration{Duration: 5 * time.Minute},
	}
}

// testAgent taints after 1m, evicts pods with app=job after 3m, recovers after 10s, and has 5m of grace.
func testAgent(t *testing.T, edits ...func(*settings.Agent)) *Agent {
	t.Helper()
	cfg := settings.Agent{
		Name:          "a",
		Namespace:     "system",
		Selector:      "app=a",
		Handler:       handler.AgentHandlerNode,
		EvictSelector: "app=job",
		ProbeKubelet:  true,
		TaintAfter:    metav1.Duration{Duration: time.Minute},
		EvictAfter:    &metav1.Duration{Duration: 3 * time.Minute},
		RecoverAfter:  metav1.Duration{Duration: 10 * time.Second},
		StartupGrace:  metav1.Duration{Duration: 5 * time.Minute},
	}
	for _, edit := range edits {
		edit(&cfg)
	}
	agent, err := newAgent(cfg, handler.NewHandlers())
	if err != nil {
		t.Fatal(err)
	}
	return agent
}

func testNode(i int) *corev1.Node {
	name := fmt.Sprint("node-", i)
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(at(0))},
	}
}

// testPod is on node-0, in the agent's namespace.
func testPod(name, app string, ready corev1.ConditionStatus) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: name, Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{NodeName: "node-0"},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
	}
}

// simulation stands in for the controller: it stores each decision's records, and keeps its memory.
type simulation struct {
	cfg    settings.Lifecycle
	nodes  []NodeStatus
	memory *Memory
}

func newSimulation(agent *Agent, nodes int) *simulation {
	s := &simulation{cfg: testConfig()}
	for i := range nodes {
		s.nodes = append(s.nodes, NodeStatus{Node: testNode(i), Agents: []AgentStatus{{Agent: agent}}})
	}
	return s
}

func (s *simulation) set(node int, problem Problem) { s.nodes[node].Agents[0].Problem = problem }

func (s *simulation) decide(now time.Time) Decision {
	decision := Decide(s.cfg, s.nodes, s.memory, now)
	s.memory = decision.Memory
	for i, node := range decision.Nodes {
		s.nodes[i].Stored = node.Records()
	}
	return decision
}
