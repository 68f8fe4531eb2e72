package nodes

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// Tap fills the cache from an informer's own stream. An event handler would not
// do: it cannot tell a relist, which skips changes, from a run of updates.
func (c *Cache) Tap(source toolscache.ListerWatcher) toolscache.ListerWatcher {
	from := toolscache.ToListerWatcherWithContext(source)
	var pages map[string]*corev1.Node
	return &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			obj, err := from.ListWithContext(ctx, opts)
			list, ok := obj.(*corev1.NodeList)
			if err != nil || !ok {
				return obj, err
			}
			if opts.Continue == "" {
				pages = map[string]*corev1.Node{}
			}
			for _, node := range list.Items {
				pages[node.Name] = trimmed(&node)
			}
			if list.Continue == "" {
				c.replace(pages, list.ResourceVersion)
				pages = nil
			}
			return list, nil
		},
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			stream, err := from.WatchWithContext(ctx, opts)
			if err != nil {
				return nil, err
			}
			events := make(chan watch.Event)
			tapped := watch.NewProxyWatcher(events)
			go c.relay(stream, ptr.Deref(opts.SendInitialEvents, false), events, tapped.StopChan())
			return tapped, nil
		},
	}
}

// relay passes a stream on. A streamed list comes first if listing is set.
func (c *Cache) relay(stream watch.Interface, listing bool, out chan<- watch.Event, stop <-chan struct{}) {
	defer close(out)
	defer stream.Stop()
	listed := map[string]*corev1.Node{}
	for {
		var event watch.Event
		var open bool
		select {
		case event, open = <-stream.ResultChan():
		case <-stop:
		}
		if !open {
			return
		}
		switch node, isNode := event.Object.(*corev1.Node); {
		case !isNode:
		case !listing:
			c.apply(event.Type, trimmed(node))
		case event.Type != watch.Bookmark:
			if listed[node.Name] = trimmed(node); event.Type == watch.Deleted {
				delete(listed, node.Name)
			}
		case node.Annotations[metav1.InitialEventsAnnotationKey] == "true":
			c.replace(listed, node.ResourceVersion)
			listed, listing = nil, false
		}
		select {
		case out <- event:
		case <-stop:
			return
		}
	}
}

// trimmed does the informer's one edit before the object is shared.
func trimmed(node *corev1.Node) *corev1.Node {
	node.ManagedFields = nil
	return node
}
