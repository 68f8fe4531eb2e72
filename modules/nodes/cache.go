package nodes

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
)

// historyLength is how many changes a watch can resume across.
const historyLength = 1024

// Cache is the Nodes that an informer holds, and their recent changes. It shares
// the informer's objects, and never writes to them.
type Cache struct {
	synced chan struct{}

	mu    sync.Mutex
	nodes map[string]*corev1.Node
	// A watch can start at any version from oldest up.
	oldest, version uint64
	history         []change
	watchers        map[*watcher]struct{}
}

// change is a bookmark if it has neither node.
type change struct {
	before, after *corev1.Node
	version       uint64
}

// NewCache returns a cache that is filled through Tap.
func NewCache() *Cache {
	return &Cache{synced: make(chan struct{}), watchers: map[*watcher]struct{}{}}
}

// lock waits for the first sync.
func (c *Cache) lock(ctx context.Context) error {
	select {
	case <-c.synced:
		c.mu.Lock()
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Get implements ResourceGetter.
func (c *Cache) Get(ctx context.Context, name string) (*corev1.Node, error) {
	if err := c.lock(ctx); err != nil {
		return nil, err
	}
	defer c.mu.Unlock()
	if c.nodes[name] == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("nodes"), name)
	}
	return c.nodes[name].DeepCopy(), nil
}

// List implements Registry. It returns everything at once, whatever the limit.
func (c *Cache) List(ctx context.Context, opts metav1.ListOptions) (*corev1.NodeList, error) {
	q, err := parseQuery(opts)
	if err == nil {
		err = c.lock(ctx)
	}
	if err != nil {
		return nil, err
	}
	all, version := c.sorted(), c.version
	c.mu.Unlock()
	if q.version > version {
		return nil, storage.NewTooLargeResourceVersionError(q.version, version, 1)
	}
	list := &corev1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: formatVersion(version)}}
	for _, node := range all {
		if q.matches(node) {
			list.Items = append(list.Items, *node.DeepCopy())
		}
	}
	return list, nil
}

func (c *Cache) sorted() []*corev1.Node {
	all := make([]*corev1.Node, 0, len(c.nodes))
	for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
		all = append(all, c.nodes[name])
	}
	return all
}

// replace takes in a whole list. What happened since the last change is lost, so
// every watch ends and every earlier version expires.
func (c *Cache) replace(nodes map[string]*corev1.Node, resourceVersion string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes == nil {
		close(c.synced)
	}
	c.nodes = nodes
	c.version, _ = parseVersion(resourceVersion)
	c.oldest, c.history = c.version, nil
	for w := range c.watchers {
		c.drop(w)
	}
}

func (c *Cache) apply(kind watch.EventType, node *corev1.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	version, _ := parseVersion(node.ResourceVersion)
	// A watch that is opened again can repeat what we have.
	if c.nodes == nil || version < c.version || version == c.version && kind != watch.Bookmark {
		return
	}
	c.version = version
	ch := change{before: c.nodes[node.Name], version: version}
	switch kind {
	case watch.Bookmark:
		ch.before = nil
	case watch.Deleted:
		delete(c.nodes, node.Name)
	default:
		c.nodes[node.Name], ch.after = node, node
	}
	if kind != watch.Bookmark {
		if c.history = append(c.history, ch); len(c.history) > historyLength {
			c.oldest, c.history[0], c.history = c.history[0].version, change{}, c.history[1:]
		}
	}
	for w := range c.watchers {
		c.offer(w, ch)
	}
}
