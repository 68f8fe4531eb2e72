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
	"github.com/keelson-io/keelson/modules/ray"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// load keeps every module busy. Its requests may fail at any time, so it ignores their errors.
type load struct {
	*shuffletest.Service
	witness *witness
	seed    uint64
	// work is the namespace of the scheduler's pods and of the RayClusters.
	work     string
	shapes   []*corev1.Pod
	cluster  *unstructured.Unstructured
	agent    *corev1.Pod
	apps     []string
	clusters []client.Object
}

func newLoad(t *testing.T, c *Cluster, w *witness, seed uint64) *load {
	l := &load{Service: shuffletest.NewService(t, c), witness: w, seed: seed, work: c.Namespace(t), shapes: schedulertest.Placeable(t, 300)}
	l.cluster = Example(t, "ray.yaml", l.work)[0]
	c.ApplyAll(t, Example(t, "lifecycle.yaml", "default")[0])
	l.Edit(`{shuffleServer: {drain: {abandonAfterSeconds: 5}}}`).Apply().Settle()
	l.agent = &c.Pods(t, "default", client.MatchingFields{"spec.nodeName": sickNode})[0]
	guarded := victim("guarded", sickNode)
	guarded.Labels["budget"] = "none"
	budget := BudgetFor("default", "guarded", "victim")
	budget.Spec.Selector.MatchLabels = guarded.Labels
	Must(t, errors.Join(c.Create(t.Context(), guarded), c.Create(t.Context(), budget)))
	AwaitPhase(t, c, guarded, corev1.PodRunning)
	return l
}

func victim(prefix, node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: prefix + "-" + node, Labels: map[string]string{"app": "victim"}},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
}

func (l *load) start(ctx context.Context, running *sync.WaitGroup) {
	for i, part := range []struct {
		pace time.Duration
		step func(context.Context, *rand.Rand)
	}{{200 * time.Millisecond, l.churnPods}, {200 * time.Millisecond, l.useShuffle}, {time.Second, l.troubleAgent}, {500 * time.Millisecond, l.churnRay}} {
		running.Go(func() {
			for r, pace := rand.New(rand.NewPCG(l.seed, uint64(2+i))), time.Tick(part.pace); ctx.Err() == nil; <-pace {
				// A request that is cut short could land after the load has ended.
				part.step(l.Context(), r)
			}
		})
	}
}

func (l *load) list(ctx context.Context, namespace string, keep func(corev1.Pod) bool) []corev1.Pod {
	var all corev1.PodList
	_ = l.Cluster.List(ctx, &all, client.InNamespace(namespace))
	return slices.DeleteFunc(all.Items, func(pod corev1.Pod) bool { return !keep(pod) })
}

func (l *load) churnPods(ctx context.Context, r *rand.Rand) {
	all := l.list(ctx, l.work, func(corev1.Pod) bool { return true })
	running := slices.DeleteFunc(slices.Clone(all), func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending })
	for range min(3, 15-len(all)+len(running)) {
		pod := l.shapes[r.IntN(len(l.shapes))].DeepCopy()
		pod.ObjectMeta = metav1.ObjectMeta{Namespace: l.work, GenerateName: "pod-"}
		_ = l.Cluster.Create(ctx, pod)
	}
	if len(running) > 2*chaosNodes {
		_ = l.Cluster.Delete(ctx, &running[r.IntN(len(running))])
	}
}

func (l *load) useShuffle(ctx context.Context, r *rand.Rand) {
	role := func(name string) []corev1.Pod {
		return l.list(ctx, l.Namespace, func(pod corev1.Pod) bool { return pod.Spec.Containers[0].Name == name })
	}
	coordinators, servers := role("rss-coordinator"), role("rss-shuffle-server")
	if len(coordinators) == 0 || len(servers) == 0 {
		return
	}
	server, app := &servers[r.IntN(len(servers))], fmt.Sprint("app-", r.Uint64())
	switch choice := r.IntN(20); {
	case choice < 6:
		if _, err := standin.StartApp(ctx, &coordinators[r.IntN(len(coordinators))], app); err == nil {
			l.apps = append(l.apps, app)
			l.witness.note("apps", nil)
		}
	case choice < 13:
		if len(l.apps) > 1 && standin.EndApp(ctx, &coordinators[0], l.apps[0]) == nil {
			l.apps = l.apps[1:]
		}
	case choice < 19:
		if []func() error{func() error { return l.Evict(server) }, func() error { return l.Remove(server) }}[choice%2]() == nil {
			l.witness.note("servers removed", nil)
		}
	default:
		_ = l.Cluster.TryMerge(ctx, l.Manifests[1].DeepCopy(), `{"spec":{"shuffleServer":{"replicas":%d}}}`, 3+r.IntN(2))
	}
}

func (l *load) troubleAgent(ctx context.Context, r *rand.Rand) {
	for i := range chaosNodes {
		_ = l.Cluster.Create(ctx, victim("victim", fmt.Sprint("node-", i)))
	}
	if r.IntN(4) > 0 {
		return
	}
	// The agent counts as down from before it is told so, and as well only once it is seen to be.
	if l.agent.Annotations[knobs.PodState] == "" {
		l.witness.setAgent(false)
		_ = l.Cluster.TryMerge(ctx, l.agent, `{"metadata":{"annotations":{%q:%q}}}`, knobs.PodState, knobs.Unready)
	} else if l.Cluster.TryMerge(ctx, l.agent, `{"metadata":{"annotations":{%q:""}}}`, knobs.PodState) == nil && l.agentBecomesReady(ctx) {
		l.witness.setAgent(true)
	}
}

func (l *load) agentBecomesReady(ctx context.Context) bool {
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 3*time.Second, true, func(ctx context.Context) (bool, error) {
		var now corev1.Pod
		return l.Cluster.Get(ctx, client.ObjectKeyFromObject(l.agent), &now) == nil && podutil.IsPodReady(&now), nil
	}) == nil
}

func (l *load) churnRay(ctx context.Context, r *rand.Rand) {
	cluster := l.cluster.DeepCopy()
	// No name comes twice: Kubernetes' garbage collector misses an owner that is replaced during a gap in its watch.
	if cluster.SetName(fmt.Sprint("ray-", r.Uint32())); len(l.clusters) > 6 {
		_, l.clusters = l.Cluster.Delete(ctx, l.clusters[0]), l.clusters[1:]
	} else if l.Cluster.Create(ctx, cluster) == nil {
		l.clusters = append(l.clusters, cluster)
		mode, _, _ := unstructured.NestedString(cluster.Object, "spec", "authOptions", "mode")
		l.witness.note("RayClusters", Want("the protection of "+cluster.GetName(), mode+cluster.GetAnnotations()[ray.ProfileAnnotation], `token{"auth":"token","tls":"keelson"}`))
	}
}

// converge takes away every good reason to wait, and waits for each module to finish its work.
func (l *load) converge() {
	l.Cluster.Annotate(l.T, l.agent, knobs.PodState, "")
	for _, app := range l.apps {
		l.End(l.Coordinator(0), app)
	}
	Within(l.T, 3*time.Minute, func() (err error) {
		for _, pod := range l.Cluster.Pods(l.T, l.work) {
			if err = errors.Join(err, fmt.Errorf("%s is %s: %s", shapes.Describe(&pod), pod.Status.Phase, WhyPending(&pod))); pod.Status.Phase != corev1.PodPending {
				_ = l.Cluster.Delete(l.Context(), &pod)
			}
		}
		return err
	})
	Eventually(l.T, func() error {
		var clusters rayv1.RayClusterList
		var policies networkingv1.NetworkPolicyList
		var cas corev1.SecretList
		return errors.Join(l.AtRest(), Want("the sick node's taints", len(Read[corev1.Node](l.T, l.Cluster, "", sickNode).Spec.Taints), 0),
			l.Cluster.List(l.Context(), &clusters), l.Cluster.List(l.Context(), &policies), l.Cluster.List(l.Context(), &cas, client.InNamespace(l.work)),
			Want("policies", len(policies.Items), 2*len(clusters.Items)), Want("CAs", len(cas.Items), len(clusters.Items)))
	})
}
