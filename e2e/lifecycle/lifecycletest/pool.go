// Package lifecycletest drives nodes and their agents in a sandbox, for the tests of any area.
package lifecycletest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/lifecycle"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

const (
	// ReclaimedTaint is how HasTaints names the taint that keeps reclaimed_cores pods off a node.
	ReclaimedTaint = "node.kubernetes.io/unschedulable/reclaimed_cores"
	// QuickAgent is an agent for Configure that taints and evicts within a second.
	QuickAgent = "name: agent, selector: app=agent, taintAfter: 500ms, evictAfter: 1s"
)

// Pool is nodes with no kubelet, so the test alone decides each agent's state.
type Pool struct {
	*testing.T
	Cluster           *Cluster
	Namespace, Config string
	// Verbosity is that of keelson's log. Set it before Configure.
	Verbosity int
	Keelson   *daemon.Process
}

// Configure takes lifecycle's settings and each agent's, as YAML flow pairs.
func (p *Pool) Configure(settings string, agents ...string) *Pool {
	for i, agent := range agents {
		agent = withDefaults(agent, "recoverAfter: 300ms", "startupGrace: 1ms")
		agents[i] = fmt.Sprintf("{namespace: %s, nodeSelector: pool=%[1]s, %s}", p.Namespace, agent)
	}
	agentList := "agents: [" + strings.Join(agents, ", ") + "]"
	settings = withDefaults(settings, "taintsPerSecond: 50", "evictionsPerSecond: 50", agentList)
	keys := fmt.Sprintf("log: {verbosity: %d}\nmodules: {lifecycle: {%s}}", p.Verbosity, settings)
	p.Config = ConfigFile(p.T, QuickElection+keys)
	return p
}

func withDefaults(pairs string, defaults ...string) string {
	for _, pair := range defaults {
		key, _, _ := strings.Cut(pair, " ")
		if !strings.Contains(pairs, key) {
			pairs = strings.TrimPrefix(pairs+", "+pair, ", ")
		}
	}
	return pairs
}

// Start runs keelson with only the lifecycle module, as Configure set it up.
func (p *Pool) Start(args ...string) *Pool {
	p.Keelson = p.Cluster.Daemon(p.T, append(args, "--modules", "lifecycle", "--config", p.Config)...)
	return p
}

// NodeName is the name of the pool's node number i.
func (p *Pool) NodeName(i int) string { return fmt.Sprint(p.Namespace, "-", i) }

// Node reads node i.
func (p *Pool) Node(i int) *corev1.Node { return Read[corev1.Node](p.T, p.Cluster, "", p.NodeName(i)) }

// CNR reads the CustomNodeResource of node i.
func (p *Pool) CNR(i int) *katalyst.CustomNodeResource {
	return Read[katalyst.CustomNodeResource](p.T, p.Cluster, "", p.NodeName(i))
}

// AddNode creates node i, with no agent.
func (p *Pool) AddNode(i int) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: p.NodeName(i), Labels: map[string]string{"pool": p.Namespace}}}
	Must(p.T, p.Cluster.Create(p.Context(), node))
	return node
}

// Grow adds nodes, each with a Ready pod of the agent.
func (p *Pool) Grow(count int) *Pool {
	for i := range count {
		p.AddNode(i)
		p.SetReady(p.Place(i, fmt.Sprint("agent-", i), Labelled("agent")), true)
	}
	return p
}

// Labelled is an edit for Pool.Place that sets the label app.
func Labelled(app string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Labels = map[string]string{"app": app} }
}

// Reclaimed gives the pod Katalyst's QoS level reclaimed_cores.
func Reclaimed(pod *corev1.Pod) *corev1.Pod {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, consts.PodAnnotationQoSLevelKey, consts.PodAnnotationQoSLevelReclaimedCores)
	return pod
}

// Place puts a reclaimed_cores pod on a node.
func (p *Pool) Place(i int, name string, edits ...func(*corev1.Pod)) *corev1.Pod {
	pod := Reclaimed(shapes.Pod(name, "1"))
	pod.Namespace = p.Namespace
	pod.Spec.NodeName = p.NodeName(i)
	for _, edit := range edits {
		edit(pod)
	}
	return CreatePod(p.T, p.Cluster, pod.Namespace, pod)
}

// Agent reads the agent's pod on node i.
func (p *Pool) Agent(i int) *corev1.Pod {
	return Read[corev1.Pod](p.T, p.Cluster, p.Namespace, fmt.Sprint("agent-", i))
}

// SetStatus merges JSON into an object's status.
func (p *Pool) SetStatus(obj client.Object, status string) {
	p.Helper()
	patch := client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))
	Must(p.T, p.Cluster.Status().Patch(p.Context(), obj, patch))
}

// SetReady leaves the container ready, as Kubernetes does when a node dies.
func (p *Pool) SetReady(pod *corev1.Pod, ready bool) *corev1.Pod {
	p.Helper()
	status := corev1.ConditionFalse
	if ready {
		status = corev1.ConditionTrue
	}
	p.SetStatus(pod, fmt.Sprintf(`{
		"phase": "Running",
		"conditions": [{"type": "Ready", "status": %q}],
		"containerStatuses": [{"name": "c0", "ready": true}]
	}`, status))
	return pod
}

// Remove deletes an object at once.
func (p *Pool) Remove(obj client.Object) {
	p.Helper()
	Must(p.T, p.Cluster.Delete(p.Context(), obj, client.GracePeriodSeconds(0)))
}

// HealthRecord is what a Node's health annotation says of one agent.
type HealthRecord struct {
	UnhealthySince, DownSince time.Time
	Tainted, Halted           bool
}

// Record reads the health record of the agent on node i.
func (p *Pool) Record(i int) HealthRecord {
	var records map[string]HealthRecord
	if text := p.Node(i).Annotations[lifecycle.HealthAnnotation]; text != "" {
		Must(p.T, json.Unmarshal([]byte(text), &records))
	}
	return records["agent"]
}

// AwaitUnhealthy returns when the agent's timer started.
func (p *Pool) AwaitUnhealthy(i int) (since time.Time) {
	p.Helper()
	Eventually(p.T, func() error {
		since = p.Record(i).UnhealthySince
		return Want("whether the node counts as healthy", since.IsZero(), false)
	})
	return since
}

// BreakAgent makes the agent on node i unready, and returns when keelson began to count it as unhealthy.
func (p *Pool) BreakAgent(i int) time.Time {
	p.Helper()
	p.SetReady(p.Agent(i), false)
	return p.AwaitUnhealthy(i)
}

// MendAgent makes the agent on node i ready, and waits for its record to clear.
func (p *Pool) MendAgent(i int) {
	p.Helper()
	p.SetReady(p.Agent(i), true)
	Eventually(p.T, func() error { return Want("the record", p.Record(i), HealthRecord{}) })
}

// HasTaints looks at the CustomNodeResource, then at the Node.
func (p *Pool) HasTaints(i int, want ...string) error {
	var got []string
	for _, taint := range p.CNR(i).Spec.Taints {
		got = append(got, taint.Key+"/"+string(taint.QoSLevel))
	}
	for _, taint := range p.Node(i).Spec.Taints {
		if taint.Key != corev1.TaintNodeNotReady {
			got = append(got, taint.Key)
		}
	}
	return Want("the taints of "+p.NodeName(i), fmt.Sprint(got), fmt.Sprint(want))
}

// AwaitTaints waits until HasTaints passes.
func (p *Pool) AwaitTaints(i int, want ...string) {
	p.Helper()
	Eventually(p.T, func() error { return p.HasTaints(i, want...) })
}

// IsEvicted reports whether the pod is gone, or marked for eviction.
func (p *Pool) IsEvicted(pod *corev1.Pod) bool {
	now := &corev1.Pod{}
	err := p.Cluster.Get(p.Context(), client.ObjectKeyFromObject(pod), now)
	Must(p.T, client.IgnoreNotFound(err))
	marked := slices.ContainsFunc(now.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget
	})
	return apierrors.IsNotFound(err) || marked
}

// AwaitEvicted waits until each pod is evicted.
func (p *Pool) AwaitEvicted(pods ...*corev1.Pod) {
	p.Helper()
	for _, pod := range pods {
		Eventually(p.T, func() error { return Want("whether "+pod.Name+" is evicted", p.IsEvicted(pod), true) })
	}
}

// Spared is nil if none of the pods is evicted.
func (p *Pool) Spared(pods ...*corev1.Pod) (err error) {
	for _, pod := range pods {
		err = errors.Join(err, Want("whether "+pod.Name+" is evicted", p.IsEvicted(pod), false))
	}
	return err
}

// AwaitPassAfter returns once the controller has made a whole pass after a time.
func (p *Pool) AwaitPassAfter(deadline time.Time) {
	p.Helper()
	Eventually(p.T, func() error {
		late := time.Now().After(deadline)
		p.awaitPassStart()
		return Want("whether the deadline had passed", late, true)
	})
	// A pass ends with its evictions, so only the start of another shows that it is over.
	p.awaitPassStart()
}

// awaitPassStart puts a stray record on a node outside the pool, and waits for the controller to remove it.
func (p *Pool) awaitPassStart() {
	p.Helper()
	witness := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: p.Namespace + "-witness"}}
	p.Cluster.Annotate(p.T, witness, lifecycle.HealthAnnotation, `{"stray":{}}`)
	Eventually(p.T, func() error {
		annotations := Read[corev1.Node](p.T, p.Cluster, "", witness.Name).Annotations
		return Want("the stray record", annotations[lifecycle.HealthAnnotation], "")
	})
}

// Metric sums the series of one of keelson's metrics that have the given label values.
func (p *Pool) Metric(name string, labelsAndValues ...string) float64 {
	p.Helper()
	return p.Cluster.Scrape(p.T, p.Keelson).Sum(name, labelsAndValues...)
}

// StartBehindProxy is Start, with a proxy between keelson and the API server.
func (p *Pool) StartBehindProxy() *APIProxy {
	proxy := NewAPIProxy(p.T, p.Cluster)
	p.Start("--kubeconfig", proxy.Kubeconfig).AwaitPassAfter(time.Now())
	return proxy
}

// Meanwhile holds keelson's next such request until the returned function has run its argument.
func (p *Pool) Meanwhile(proxy *APIProxy, method, suffix string) func(func()) {
	arrived := make(chan struct{}, 1)
	release := make(chan struct{})
	proxy.Before(method, suffix, func() {
		arrived <- struct{}{}
		select {
		case <-release:
		case <-p.Context().Done():
		}
	})
	return func(change func()) {
		defer close(release)
		Eventually(p.T, func() error { return Want("requests to "+suffix, len(arrived), 1) })
		change()
	}
}
