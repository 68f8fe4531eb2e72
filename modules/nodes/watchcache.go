package nodes

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
	toolscache "k8s.io/client-go/tools/cache"
)

// historyLength is how many changes a watch can resume across.
const historyLength = 1024

// WatchCache holds every Node and the recent changes, so that it can serve watches
// as the API server's own watch cache does. Run fills it.
type WatchCache struct {
	synced chan struct{}

	mu    sync.Mutex
	nodes map[string]*corev1.Node // nil until the first list
	// A watch can start at any version from oldest up.
	oldest, version uint64
	history         []change
	watchers        map[*watcher]struct{}
}

// change has no before if the node was created, no after if it was deleted, and
// neither if it is a bookmark.
type change struct {
	before, after *corev1.Node
	version       uint64
}

func (c change) isBookmark() bool { return c.before == nil && c.after == nil }

// NewWatchCache returns an empty cache, whose reads wait until Run has listed the nodes.
func NewWatchCache() *WatchCache {
	return &WatchCache{synced: make(chan struct{}), watchers: map[*watcher]struct{}{}}
}

// Run lists the nodes, and then follows them until ctx ends or the watch cannot be
// resumed. It may then be called again.
func (c *WatchCache) Run(ctx context.Context, source toolscache.ListerWatcher) error {
	return toolscache.NewReflector(source, &corev1.Node{}, reflectorStore{cache: c}, 0).ListAndWatchWithContext(ctx)
}

func (c *WatchCache) waitForSync(ctx context.Context) error {
	select {
	case <-c.synced:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Get implements ResourceGetter.
func (c *WatchCache) Get(ctx context.Context, name string) (*corev1.Node, error) {
	if err := c.waitForSync(ctx); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	node, found := c.nodes[name]
	if !found {
		return nil, apierrors.NewNotFound(corev1.Resource("nodes"), name)
	}
	return node.DeepCopy(), nil
}

// List implements Reader. Watch can resume from the list's resourceVersion.
func (c *WatchCache) List(ctx context.Context, opts metav1.ListOptions) (*corev1.NodeList, error) {
	q, err := parseQuery(opts)
	if err != nil {
		return nil, err
	}
	if err := c.waitForSync(ctx); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if q.version > c.version {
		return nil, storage.NewTooLargeResourceVersionError(q.version, c.version, 1)
	}
	list := &corev1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: formatVersion(c.version)}}
	for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
		if q.matches(c.nodes[name]) {
			list.Items = append(list.Items, *c.nodes[name].DeepCopy())
		}
	}
	return list, nil
}

// replace takes in a whole list. What happened since the last change is lost, so
// every watch ends and every earlier version expires.
func (c *WatchCache) replace(nodes map[string]*corev1.Node, version uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes == nil {
		close(c.synced)
	}
	c.nodes = nodes
	c.version = version
	c.oldest = version
	c.history = nil
	for w := range c.watchers {
		c.closeWatcher(w)
	}
}

// apply takes in one event of the API server's watch, and passes it on to the watchers.
func (c *WatchCache) apply(eventType watch.EventType, node *corev1.Node) error {
	version, err := parseVersion(node.ResourceVersion)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// A watch that is opened again can repeat what we have.
	repeated := version < c.version || (version == c.version && eventType != watch.Bookmark)
	if repeated {
		return nil
	}
	c.version = version
	ch := change{version: version}
	switch eventType {
	case watch.Deleted:
		ch.before = c.nodes[node.Name]
		delete(c.nodes, node.Name)
	case watch.Added, watch.Modified:
		ch.before = c.nodes[node.Name]
		ch.after = node
		c.nodes[node.Name] = node
	}
	if !ch.isBookmark() {
		c.remember(ch)
	}
	for w := range c.watchers {
		c.offer(w, ch)
	}
	return nil
}

func (c *WatchCache) remember(ch change) {
	c.history = append(c.history, ch)
	if len(c.history) > historyLength {
		c.oldest = c.history[0].version
		c.history = slices.Delete(c.history, 0, 1)
	}
}

// reflectorStore lets a client-go reflector fill the cache. An informer's event handler
// would not do: it cannot tell a new list, which skips changes, from a run of updates.
type reflectorStore struct{ cache *WatchCache }

var _ toolscache.ReflectorBookmarkStore = reflectorStore{}

func (s reflectorStore) Add(obj any) error    { return s.apply(watch.Added, obj) }
func (s reflectorStore) Update(obj any) error { return s.apply(watch.Modified, obj) }
func (s reflectorStore) Delete(obj any) error { return s.apply(watch.Deleted, obj) }
func (reflectorStore) Resync() error          { return nil }

func (s reflectorStore) Bookmark(resourceVersion string) error {
	return s.apply(watch.Bookmark, &corev1.Node{ObjectMeta: metav1.ObjectMeta{ResourceVersion: resourceVersion}})
}

func (s reflectorStore) apply(eventType watch.EventType, obj any) error {
	node, err := trimmedNode(obj)
	if err != nil {
		return err
	}
	return s.cache.apply(eventType, node)
}

func (s reflectorStore) Replace(items []any, resourceVersion string) error {
	version, err := parseVersion(resourceVersion)
	if err != nil {
		return err
	}
	nodes := make(map[string]*corev1.Node, len(items))
	for _, item := range items {
		node, err := trimmedNode(item)
		if err != nil {
			return err
		}
		nodes[node.Name] = node
	}
	s.cache.replace(nodes, version)
	return nil
}

// trimmedNode drops the managed fields, as the daemon's informers do.
func trimmedNode(obj any) (*corev1.Node, error) {
	node, ok := obj.(*corev1.Node)
	if !ok {
		return nil, fmt.Errorf("%T is not a Node", obj)
	}
	node.ManagedFields = nil
	return node, nil
}
