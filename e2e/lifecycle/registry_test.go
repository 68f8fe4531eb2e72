package lifecycle_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/nodes"
)

func TestTheRegistryWatchesAsTheAPIServerDoes(t *testing.T) {
	c := bin.Start(t, "--nodes", "0", "--replicas", "0")
	ctx := t.Context()
	api := c.Kube.CoreV1().Nodes()
	cache := nodes.NewWatchCache()
	source := toolscache.NewListWatchFromClient(c.Kube.CoreV1().RESTClient(), "nodes", "", fields.Everything())
	// If Run fails, the watches end early, and the comparison says so.
	go wait.UntilWithContext(ctx, func(ctx context.Context) { _ = cache.Run(ctx, source) }, time.Second)
	registry := nodes.NewRegistry(cache, api)
	start, err := registry.List(ctx, metav1.ListOptions{})
	Must(t, err)

	selections := []metav1.ListOptions{
		{},
		{LabelSelector: "pool=a"},
		{LabelSelector: "pool!=b"},
		{FieldSelector: "spec.unschedulable=false"},
		{FieldSelector: "metadata.name=n0"},
		{LabelSelector: "pool in (a,c)", FieldSelector: "spec.unschedulable!=true,metadata.name!=n1"},
	}
	var fromServer, fromRegistry []<-chan []string
	for i := range selections {
		selections[i].ResourceVersion = start.ResourceVersion
		fromServer = append(fromServer, collectEvents(t, api.Watch, selections[i]))
		fromRegistry = append(fromRegistry, collectEvents(t, registry.Watch, selections[i]))
	}

	writeAtRandom(t, registry)
	Must(t, api.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	// This node matches every selection.
	last := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n0", Labels: map[string]string{"pool": "a", "last": "true"}}}
	Must(t, c.Create(ctx, last))

	for i, opts := range selections {
		t.Run(fmt.Sprintf("labels %q and fields %q", opts.LabelSelector, opts.FieldSelector), func(t *testing.T) {
			want := <-fromServer[i]
			Must(t, Want("whether there were many events", len(want) > 50, true))
			Must(t, Want("the difference of a live watch", cmp.Diff(want, <-fromRegistry[i]), ""))
			resumed := collectEvents(t, registry.Watch, opts)
			Must(t, Want("the difference of a resumed watch", cmp.Diff(want, <-resumed), ""))
		})
	}
}

type watchFunc func(context.Context, metav1.ListOptions) (watch.Interface, error)

// collectEvents opens a watch, and sends all its events when it sees a node with the label "last".
func collectEvents(t *testing.T, open watchFunc, opts metav1.ListOptions) <-chan []string {
	w, err := open(t.Context(), opts)
	Must(t, err)
	done := make(chan []string, 1)
	go func() {
		defer w.Stop()
		var events []string
		for event := range w.ResultChan() {
			node := event.Object.(*corev1.Node)
			if node.Labels["last"] != "" {
				break
			}
			events = append(events, fmt.Sprint(event.Type, node.Name, node.UID, node.ResourceVersion,
				node.Labels, node.Spec.Unschedulable, node.Status.Phase))
		}
		done <- events
	}()
	return done
}

// writeAtRandom creates, changes and deletes five nodes, with a fixed seed.
func writeAtRandom(t *testing.T, registry nodes.Registry) {
	ctx := t.Context()
	random := rand.New(rand.NewPCG(5, 6))
	stored := map[string]*corev1.Node{}
	for range 600 {
		name := fmt.Sprint("n", random.IntN(5))
		pool := string(rune('a' + random.IntN(3)))
		node := stored[name]
		var err error
		switch {
		case node == nil:
			node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": pool}}}
			stored[name], err = registry.Create(ctx, node, metav1.CreateOptions{})
		case random.IntN(6) == 0:
			delete(stored, name)
			err = registry.Delete(ctx, name, metav1.DeleteOptions{})
		case random.IntN(4) == 0:
			node.Status.Phase = corev1.NodePhase(pool)
			stored[name], err = registry.UpdateStatus(ctx, node, metav1.UpdateOptions{})
		default:
			node.Labels = map[string]string{"pool": pool}
			node.Spec.Unschedulable = random.IntN(2) == 0
			stored[name], err = registry.Update(ctx, node, metav1.UpdateOptions{})
		}
		Must(t, err)
	}
}
