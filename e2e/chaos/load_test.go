package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/e2e/sandbox/standin"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/scheduler/schedulertest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// load keeps every module busy. Its requests may fail at any time, so it ignores their errors.
type load struct {
	*shuffletest.Service
	checker *checker
	loops   []loop
	// stop ends the loops, and waits for them.
	stop func()

	// workNamespace holds the scheduler's pods and the RayClusters.
	workNamespace   string
	podShapes       []*corev1.Pod
	clusterManifest *unstructured.Unstructured
	agent           *corev1.Pod
	gpuStage        gpuStage
	apps            []string
	clusters        []client.Object
}

// loop is one part of the load. Its random numbers go on where they left off, so that no name is used twice.
type loop struct {
	period time.Duration
	step   func(context.Context, *rand.Rand)
	r      *rand.Rand
}

func newLoad(t *testing.T, c *Cluster, k *checker, seed uint64) *load {
	l := &load{
		Service:       shuffletest.NewService(t, c),
		checker:       k,
		workNamespace: c.Namespace(t),
		podShapes:     slices.DeleteFunc(schedulertest.Placeable(t, 600), hasSeveralContainers),
	}
	l.loops = []loop{
		{period: 200 * time.Millisecond, step: l.churnPods, r: rand.New(rand.NewPCG(seed, 2))},
		{period: 200 * time.Millisecond, step: l.useShuffle, r: rand.New(rand.NewPCG(seed, 3))},
		{period: time.Second, step: l.toggleAgent, r: rand.New(rand.NewPCG(seed, 4))},
		{period: 500 * time.Millisecond, step: l.churnRay, r: rand.New(rand.NewPCG(seed, 5))},
		{period: 500 * time.Millisecond, step: l.failGPU, r: rand.New(rand.NewPCG(seed, 6))},
	}
	l.clusterManifest = Example(t, "ray.yaml", l.workNamespace)[0]
	c.ApplyAll(t, Example(t, "lifecycle.yaml", "default")[0])
	l.Edit(`{shuffleServer: {drain: {abandonAfterSeconds: 5}}}`).Apply().Settle()
	l.agent = &c.Pods(t, "default", client.MatchingFields{"spec.nodeName": unhealthyNode})[0]
	plugin := Example(t, "gpu-plugin.yaml", "default")[0]
	c.ApplyAll(t, plugin)
	c.Merge(t, plugin, `{"spec":{"template":{"spec":{"tolerations":[{"operator":"Exists"}]}}}}`)

	// lifecycle wants to evict this pod too, but its budget allows no disruption.
	guarded := victim("guarded", unhealthyNode)
	guarded.Labels["budget"] = "none"
	budget := BudgetFor("default", "guarded", "victim")
	budget.Spec.Selector.MatchLabels = guarded.Labels
	Must(t, c.Create(t.Context(), guarded))
	Must(t, c.Create(t.Context(), budget))
	AwaitPhase(t, c, guarded, corev1.PodRunning)
	return l
}

// hasSeveralContainers is true for a pod that another's departure can get rejected, if a fault hides that departure.
func hasSeveralContainers(pod *corev1.Pod) bool {
	return len(pod.Spec.InitContainers)+len(pod.Spec.Containers) > 1
}

func victim(prefix, node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: prefix + "-" + node, Labels: map[string]string{"app": "victim"}},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
}

func (l *load) start() {
	ctx, cancel := context.WithCancel(l.Context())
	var running sync.WaitGroup
	for _, loop := range l.loops {
		running.Go(func() {
			for ticks := time.Tick(loop.period); ctx.Err() == nil; <-ticks {
				// stop does not cancel a step, as a cancelled request could still be stored after the load has ended.
				loop.step(l.Context(), loop.r)
			}
		})
	}
	l.stop = func() {
		cancel()
		running.Wait()
	}
}

func (l *load) list(ctx context.Context, namespace string, keep func(corev1.Pod) bool) []corev1.Pod {
	var all corev1.PodList
	_ = l.Cluster.List(ctx, &all, client.InNamespace(namespace))
	return slices.DeleteFunc(all.Items, func(pod corev1.Pod) bool { return !keep(pod) })
}

func (l *load) churnPods(ctx context.Context, r *rand.Rand) {
	const maxPending = 15
	all := l.list(ctx, l.workNamespace, func(corev1.Pod) bool { return true })
	running := slices.DeleteFunc(slices.Clone(all), func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending })
	pending := len(all) - len(running)
	for range min(3, maxPending-pending) {
		pod := l.podShapes[r.IntN(len(l.podShapes))].DeepCopy()
		pod.ObjectMeta = metav1.ObjectMeta{Namespace: l.workNamespace, GenerateName: "pod-"}
		_ = l.Cluster.Create(ctx, pod)
	}
	if len(running) > 2*chaosNodes {
		_ = l.Cluster.Delete(ctx, &running[r.IntN(len(running))])
	}
}

func (l *load) useShuffle(ctx context.Context, r *rand.Rand) {
	withContainer := func(name string) []corev1.Pod {
		return l.list(ctx, l.Namespace, func(pod corev1.Pod) bool { return pod.Spec.Containers[0].Name == name })
	}
	coordinators := withContainer("rss-coordinator")
	servers := withContainer("rss-shuffle-server")
	if len(coordinators) == 0 || len(servers) == 0 {
		return
	}
	server := &servers[r.IntN(len(servers))]
	choice := r.IntN(20)
	switch {
	case choice < 6:
		l.startApp(ctx, &coordinators[r.IntN(len(coordinators))], fmt.Sprint("app-", r.Uint64()))
	case choice < 13:
		l.endOldestApp(ctx, &coordinators[0])
	case choice < 16:
		l.countRemoval(l.Evict(server))
	case choice < 19:
		l.countRemoval(l.Remove(server))
	default:
		_ = l.scaleServers(ctx, 3+r.IntN(2))
	}
}

func (l *load) startApp(ctx context.Context, coordinator *corev1.Pod, app string) {
	if _, err := standin.StartApp(ctx, coordinator, app); err != nil {
		return
	}
	l.apps = append(l.apps, app)
	l.checker.record(shuffleApps, nil)
}

// endOldestApp leaves one app running, so that some server always holds data.
func (l *load) endOldestApp(ctx context.Context, coordinator *corev1.Pod) {
	if len(l.apps) <= 1 {
		return
	}
	if err := standin.EndApp(ctx, coordinator, l.apps[0]); err != nil {
		return
	}
	l.apps = l.apps[1:]
}

func (l *load) countRemoval(refusal error) {
	if refusal == nil {
		l.checker.record(serversRemoved, nil)
	}
}

func (l *load) scaleServers(ctx context.Context, replicas int) error {
	return l.Cluster.TryMerge(ctx, l.Manifests[1].DeepCopy(), `{"spec":{"shuffleServer":{"replicas":%d}}}`, replicas)
}

func (l *load) toggleAgent(ctx context.Context, r *rand.Rand) {
	const setState = `{"metadata":{"annotations":{%q:%q}}}`
	for i := range chaosNodes {
		_ = l.Cluster.Create(ctx, victim("victim", fmt.Sprint("node-", i)))
	}
	if r.IntN(4) > 0 {
		return
	}
	// The agent counts as down from before it is told to fail, and as healthy only once it is seen to be Ready.
	if l.agent.Annotations[knobs.PodState] == "" {
		l.checker.setAgentHealthy(false)
		_ = l.Cluster.TryMerge(ctx, l.agent, setState, knobs.PodState, knobs.Unready)
		return
	}
	err := l.Cluster.TryMerge(ctx, l.agent, setState, knobs.PodState, "")
	if err == nil && l.agentBecomesReady(ctx) {
		l.checker.setAgentHealthy(true)
	}
}

func (l *load) agentBecomesReady(ctx context.Context) bool {
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 3*time.Second, true, func(ctx context.Context) (bool, error) {
		var now corev1.Pod
		return l.Cluster.Get(ctx, client.ObjectKeyFromObject(l.agent), &now) == nil && podutil.IsPodReady(&now), nil
	})
	return err == nil
}

func (l *load) churnRay(ctx context.Context, r *rand.Rand) {
	if len(l.clusters) > 6 {
		_ = l.Cluster.Delete(ctx, l.clusters[0])
		l.clusters = l.clusters[1:]
		return
	}
	cluster := l.clusterManifest.DeepCopy()
	// No name comes twice: Kubernetes' garbage collector misses an owner that is replaced during a gap in its watch.
	cluster.SetName(fmt.Sprint("ray-", r.Uint32()))
	if err := l.Cluster.Create(ctx, cluster); err != nil {
		return
	}
	l.clusters = append(l.clusters, cluster)
	mode, _, _ := unstructured.NestedString(cluster.Object, "spec", "authOptions", "mode")
	l.checker.record(rayClusters, errors.Join(
		Want("the auth mode of "+cluster.GetName(), mode, "token"),
		Contains(cluster.GetAnnotations()["keelson.io/ray-profile"], `"auth":"token"`, `"tls":"keelson"`),
	))
}

// comeToRest stops the load, takes away every good reason to wait, and waits for each module to finish its work.
// It leaves the cluster with the same objects each time.
func (l *load) comeToRest(await func(check func() error)) {
	l.stop()
	c, ctx := l.Cluster, l.Context()
	c.Annotate(l.T, l.agent, knobs.PodState, "")
	c.Annotate(l.T, Read[corev1.Node](l.T, c, "", unhealthyNode), knobs.GPUs, "1,1")
	l.gpuStage = gpuWorks
	for _, app := range l.apps {
		l.End(l.Coordinator(0), app)
	}
	l.apps = nil
	await(func() error { return l.scaleServers(ctx, 3) })

	// Each pod that runs is deleted to make room, so every pod must have started in the end.
	await(func() error {
		var left []error
		for _, pod := range c.Pods(l.T, l.workNamespace) {
			left = append(left, fmt.Errorf("%s is %s: %s", shapes.Describe(&pod), pod.Status.Phase, WhyPending(&pod)))
			if pod.Status.Phase != corev1.PodPending {
				_ = c.Delete(ctx, &pod)
			}
		}
		return errors.Join(left...)
	})
	await(func() error {
		node := Read[corev1.Node](l.T, c, "", unhealthyNode)
		return errors.Join(
			Want("the taints of "+unhealthyNode, fmt.Sprint(node.Spec.Taints), "[]"),
			Want("whether it is handed over", isHandedOver(node), false),
			l.AtRest(),
		)
	})

	var clusters rayv1.RayClusterList
	Must(l.T, c.List(ctx, &clusters, client.InNamespace(l.workNamespace)))
	await(func() error { return checkProtection(ctx, c, l.workNamespace, len(clusters.Items)) })
	Must(l.T, c.DeleteAllOf(ctx, &rayv1.RayCluster{}, client.InNamespace(l.workNamespace)))
	l.clusters = nil
	await(func() error { return checkProtection(ctx, c, l.workNamespace, 0) })
}

// checkProtection is nil if a namespace has one CA and two NetworkPolicies for each of its RayClusters, and no more.
func checkProtection(ctx context.Context, c *Cluster, namespace string, clusters int) error {
	var policies networkingv1.NetworkPolicyList
	if err := c.List(ctx, &policies, client.InNamespace(namespace)); err != nil {
		return err
	}
	var cas corev1.SecretList
	if err := c.List(ctx, &cas, client.InNamespace(namespace)); err != nil {
		return err
	}
	return errors.Join(Want("policies", len(policies.Items), 2*clusters), Want("CAs", len(cas.Items), clusters))
}
