package e2e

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
	"github.com/keelson-io/keelson/e2e/shapes"
	"github.com/keelson-io/keelson/modules/lifecycle"
)

const (
	reclaimedTaint = "node.kubernetes.io/unschedulable/reclaimed_cores"
	quickAgent     = "name: agent, selector: app=agent, taintAfter: 500ms, evictAfter: 1s"
)

// pool is nodes with no kubelet, so the test alone decides each agent's state.
type pool struct {
	*testing.T
	c                 *Cluster
	namespace, config string
	keelson           *daemon.Process
}

// runPoolCases runs one case at a time, as the brakes count the whole cluster.
func runPoolCases(t *testing.T, cases map[string]func(*pool)) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "0", "--replicas", "0")
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			p := &pool{T: t, c: c, namespace: c.Namespace(t)}
			Must(t, c.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: p.namespace + "-witness"}}))
			run(p)
			Must(t, errors.Join(p.keelson.Stop(), c.DeleteAllOf(t.Context(), &corev1.Node{})))
		})
	}
}

// configure takes lifecycle's settings and each agent's, as YAML flow pairs.
func (p *pool) configure(settings string, agents ...string) *pool {
	for i, agent := range agents {
		agents[i] = fmt.Sprintf("{namespace: %s, nodeSelector: pool=%[1]s, %s}", p.namespace, withDefaults(agent, "recoverAfter: 300ms", "startupGrace: 1ms"))
	}
	p.config = ConfigFile(p.T, fmt.Sprintf("%smodules: {lifecycle: {%s}}", quickElection,
		withDefaults(settings, "taintsPerSecond: 50", "evictionsPerSecond: 50", "agents: ["+strings.Join(agents, ", ")+"]")))
	return p
}

func withDefaults(pairs string, defaults ...string) string {
	for _, pair := range defaults {
		if key, _, _ := strings.Cut(pair, " "); !strings.Contains(pairs, key) {
			pairs = strings.TrimPrefix(pairs+", "+pair, ", ")
		}
	}
	return pairs
}

func (p *pool) start(args ...string) *pool {
	p.keelson = p.c.Daemon(p.T, append(args, "--modules", "lifecycle", "--config", p.config)...)
	return p
}

func (p *pool) name(i int) string { return fmt.Sprint(p.namespace, "-", i) }

func (p *pool) node(i int) *corev1.Node { return Read[corev1.Node](p.T, p.c, "", p.name(i)) }

func (p *pool) cnr(i int) *katalyst.CustomNodeResource {
	return Read[katalyst.CustomNodeResource](p.T, p.c, "", p.name(i))
}

func (p *pool) addNode(i int) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: p.name(i), Labels: map[string]string{"pool": p.namespace}}}
	Must(p.T, p.c.Create(p.Context(), node))
	return node
}

// grow adds nodes, each with a Ready pod of the agent.
func (p *pool) grow(count int) *pool {
	for i := range count {
		p.addNode(i)
		p.setReady(p.place(i, fmt.Sprint("agent-", i), labelled("agent")), true)
	}
	return p
}

func labelled(app string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Labels = map[string]string{"app": app} }
}

func reclaimed(pod *corev1.Pod) *corev1.Pod {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, consts.PodAnnotationQoSLevelKey, consts.PodAnnotationQoSLevelReclaimedCores)
	return pod
}

// place puts a reclaimed_cores pod on a node.
func (p *pool) place(i int, name string, edits ...func(*corev1.Pod)) *corev1.Pod {
	pod := reclaimed(shapes.Pod(name, "1"))
	pod.Namespace, pod.Spec.NodeName = p.namespace, p.name(i)
	for _, edit := range edits {
		edit(pod)
	}
	return create(p.T, p.c, pod.Namespace, pod)
}

func (p *pool) agent(i int) *corev1.Pod {
	return Read[corev1.Pod](p.T, p.c, p.namespace, fmt.Sprint("agent-", i))
}

func (p *pool) setStatus(obj client.Object, status string) {
	p.Helper()
	Must(p.T, p.c.Status().Patch(p.Context(), obj, client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))))
}

// setReady leaves the container ready, as Kubernetes does when a node dies.
func (p *pool) setReady(pod *corev1.Pod, ready bool) *corev1.Pod {
	p.Helper()
	p.setStatus(pod, fmt.Sprintf(`{"phase":"Running","conditions":[{"type":"Ready","status":%q}],"containerStatuses":[{"name":"c0","ready":true}]}`,
		map[bool]string{true: "True", false: "False"}[ready]))
	return pod
}

func (p *pool) remove(obj client.Object) {
	p.Helper()
	Must(p.T, p.c.Delete(p.Context(), obj, client.GracePeriodSeconds(0)))
}

type healthRecord struct {
	UnhealthySince  time.Time
	Tainted, Halted bool
}

func (p *pool) record(i int) healthRecord {
	var records map[string]healthRecord
	if text := p.node(i).Annotations[lifecycle.HealthAnnotation]; text != "" {
		Must(p.T, json.Unmarshal([]byte(text), &records))
	}
	return records["agent"]
}

// awaitUnhealthy returns when the agent's clock started.
func (p *pool) awaitUnhealthy(i int) (since time.Time) {
	p.Helper()
	Eventually(p.T, func() error {
		since = p.record(i).UnhealthySince
		return Want("whether the node counts as healthy", since.IsZero(), false)
	})
	return since
}

func (p *pool) breakAgent(i int) time.Time {
	p.Helper()
	p.setReady(p.agent(i), false)
	return p.awaitUnhealthy(i)
}

func (p *pool) mendAgent(i int) {
	p.Helper()
	p.setReady(p.agent(i), true)
	Eventually(p.T, func() error { return Want("the record", p.record(i), healthRecord{}) })
}

// hasTaints looks at the CustomNodeResource, then at the Node.
func (p *pool) hasTaints(i int, want ...string) error {
	var got []string
	for _, taint := range p.cnr(i).Spec.Taints {
		got = append(got, taint.Key+"/"+string(taint.QoSLevel))
	}
	for _, taint := range p.node(i).Spec.Taints {
		if taint.Key != corev1.TaintNodeNotReady {
			got = append(got, taint.Key)
		}
	}
	return Want("the taints of "+p.name(i), fmt.Sprint(got), fmt.Sprint(want))
}

func (p *pool) awaitTaints(i int, want ...string) {
	p.Helper()
	Eventually(p.T, func() error { return p.hasTaints(i, want...) })
}

func (p *pool) isEvicted(pod *corev1.Pod) bool {
	now := &corev1.Pod{}
	err := p.c.Get(p.Context(), client.ObjectKeyFromObject(pod), now)
	Must(p.T, client.IgnoreNotFound(err))
	return apierrors.IsNotFound(err) || slices.ContainsFunc(now.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget })
}

func (p *pool) awaitEvicted(pods ...*corev1.Pod) {
	p.Helper()
	for _, pod := range pods {
		Eventually(p.T, func() error { return Want("whether "+pod.Name+" is evicted", p.isEvicted(pod), true) })
	}
}

func (p *pool) spared(pods ...*corev1.Pod) (err error) {
	for _, pod := range pods {
		err = errors.Join(err, Want("whether "+pod.Name+" is evicted", p.isEvicted(pod), false))
	}
	return err
}

// awaitPassAfter returns once the controller has made a whole pass after a time. It
// shows that by cleaning a stray record off a node, which is the last in order.
func (p *pool) awaitPassAfter(deadline time.Time) {
	p.Helper()
	witness := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: p.namespace + "-witness"}}
	Eventually(p.T, func() error {
		late := time.Now().After(deadline)
		p.c.Annotate(p.T, witness, lifecycle.HealthAnnotation, `{"stray":{}}`)
		Eventually(p.T, func() error {
			return Want("the stray record", Read[corev1.Node](p.T, p.c, "", witness.Name).Annotations[lifecycle.HealthAnnotation], "")
		})
		return Want("whether the deadline had passed", late, true)
	})
}
