package nodes

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// backlog is how far a consumer may fall behind before its watch is closed.
const backlog = 256

// watcher is one open watch.
type watcher struct {
	query
	bookmarks bool
	pending   chan change
	result    chan watch.Event
	stop      context.CancelFunc
}

func (w *watcher) ResultChan() <-chan watch.Event { return w.result }
func (w *watcher) Stop()                          { w.stop() }

// Watch implements Registry.
func (c *WatchCache) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	q, err := parseQuery(opts)
	if err != nil {
		return nil, err
	}
	if err := c.waitForSync(ctx); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	initial, err := c.changesSince(q.version)
	if err != nil {
		return nil, err
	}
	w := &watcher{
		query:     q,
		bookmarks: opts.AllowWatchBookmarks,
		pending:   make(chan change, backlog),
		result:    make(chan watch.Event),
	}
	if seconds := opts.TimeoutSeconds; seconds != nil && *seconds > 0 {
		ctx, w.stop = context.WithTimeout(ctx, time.Duration(*seconds)*time.Second)
	} else {
		ctx, w.stop = context.WithCancel(ctx)
	}
	c.watchers[w] = struct{}{}
	go func() {
		w.run(ctx, initial)
		w.stop()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.watchers, w)
		close(w.result)
	}()
	return w, nil
}

// changesSince returns what a new watch sends first. From version 0, that is every node as an addition.
func (c *WatchCache) changesSince(version uint64) ([]change, error) {
	var changes []change
	switch {
	case version == 0:
		for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
			changes = append(changes, change{after: c.nodes[name]})
		}
	case version < c.oldest:
		return nil, apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", version, c.oldest))
	default:
		for _, ch := range c.history {
			if ch.version > version {
				changes = append(changes, ch)
			}
		}
	}
	return changes, nil
}

// offer never waits. A consumer that is too slow gets what was queued, and then
// the end of its watch, so that it can resume with nothing lost.
func (c *WatchCache) offer(w *watcher, ch change) {
	if !w.wants(ch) {
		return
	}
	select {
	case w.pending <- ch:
	default:
		c.closeWatcher(w)
	}
}

func (c *WatchCache) closeWatcher(w *watcher) {
	delete(c.watchers, w)
	close(w.pending)
}

func (w *watcher) wants(ch change) bool {
	switch {
	case ch.version <= w.version:
		return false
	case ch.isBookmark():
		return w.bookmarks
	default:
		return w.matches(ch.before) || w.matches(ch.after)
	}
}

// run sends the initial changes and then the pending ones, until the watch is closed or stopped.
func (w *watcher) run(ctx context.Context, initial []change) {
	for _, ch := range initial {
		w.send(ctx, ch)
	}
	for ctx.Err() == nil {
		select {
		case ch, open := <-w.pending:
			if !open {
				return
			}
			w.send(ctx, ch)
		case <-ctx.Done():
		}
	}
}

func (w *watcher) send(ctx context.Context, ch change) {
	for _, event := range w.events(ch) {
		// Once an event has been dropped, no later one may be sent.
		if ctx.Err() != nil {
			return
		}
		select {
		case w.result <- event:
		case <-ctx.Done():
		}
	}
}

// events says how a change looks through the watch's selectors. A node that stops
// matching is reported as deleted, with its old content and the new version.
func (w *watcher) events(ch change) []watch.Event {
	if ch.isBookmark() {
		bookmark := &corev1.Node{ObjectMeta: metav1.ObjectMeta{ResourceVersion: formatVersion(ch.version)}}
		return []watch.Event{{Type: watch.Bookmark, Object: bookmark}}
	}
	matchedBefore := w.matches(ch.before)
	matchesNow := w.matches(ch.after)
	if matchedBefore && matchesNow && ch.before.UID == ch.after.UID {
		return []watch.Event{{Type: watch.Modified, Object: ch.after.DeepCopy()}}
	}
	var events []watch.Event
	if matchedBefore {
		deleted := ch.before.DeepCopy()
		deleted.ResourceVersion = formatVersion(ch.version)
		events = append(events, watch.Event{Type: watch.Deleted, Object: deleted})
	}
	if matchesNow {
		events = append(events, watch.Event{Type: watch.Added, Object: ch.after.DeepCopy()})
	}
	return events
}
