package nodes

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// backlog is how far a consumer may fall behind before its watch is closed.
const backlog = 256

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
func (c *Cache) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	q, err := parseQuery(opts)
	if err == nil {
		err = c.lock(ctx)
	}
	if err != nil {
		return nil, err
	}
	defer c.mu.Unlock()
	var first []change
	switch {
	case q.version == 0:
		for _, node := range c.sorted() {
			first = append(first, change{after: node})
		}
	case q.version < c.oldest:
		return nil, apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", q.version, c.oldest))
	default:
		for _, ch := range c.history {
			if ch.version > q.version {
				first = append(first, ch)
			}
		}
	}
	w := &watcher{query: q, bookmarks: opts.AllowWatchBookmarks, pending: make(chan change, backlog), result: make(chan watch.Event)}
	if seconds := opts.TimeoutSeconds; seconds != nil && *seconds > 0 {
		ctx, w.stop = context.WithTimeout(ctx, time.Duration(*seconds)*time.Second)
	} else {
		ctx, w.stop = context.WithCancel(ctx)
	}
	c.watchers[w] = struct{}{}
	go func() {
		w.run(ctx, first)
		w.stop()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.watchers, w)
		close(w.result)
	}()
	return w, nil
}

// offer never waits. A consumer that is too slow gets what was queued, and then
// the end of its watch, so that it can resume with nothing lost.
func (c *Cache) offer(w *watcher, ch change) {
	bookmark := ch.before == nil && ch.after == nil
	if ch.version <= w.version || bookmark && !w.bookmarks || !bookmark && !w.matches(ch.before) && !w.matches(ch.after) {
		return
	}
	select {
	case w.pending <- ch:
	default:
		c.drop(w)
	}
}

func (c *Cache) drop(w *watcher) {
	delete(c.watchers, w)
	close(w.pending)
}

func (w *watcher) run(ctx context.Context, first []change) {
	for open := true; open; {
		var ch change
		if len(first) > 0 {
			ch, first = first[0], first[1:]
		} else {
			select {
			case ch, open = <-w.pending:
			case <-ctx.Done():
				return
			}
		}
		for _, event := range w.events(ch) {
			select {
			case w.result <- event:
			case <-ctx.Done():
				return
			}
		}
	}
}

// events says how a change looks through the watch's selectors.
func (w *watcher) events(ch change) (events []watch.Event) {
	was, is := w.matches(ch.before), w.matches(ch.after)
	at := func(node *corev1.Node) *corev1.Node {
		node.ResourceVersion = formatVersion(ch.version)
		return node
	}
	switch {
	case ch.before == nil && ch.after == nil && ch.version > 0:
		return []watch.Event{{Type: watch.Bookmark, Object: at(&corev1.Node{})}}
	case was && is && ch.before.UID == ch.after.UID:
		return []watch.Event{{Type: watch.Modified, Object: ch.after.DeepCopy()}}
	case was:
		events = append(events, watch.Event{Type: watch.Deleted, Object: at(ch.before.DeepCopy())})
	}
	if is {
		events = append(events, watch.Event{Type: watch.Added, Object: ch.after.DeepCopy()})
	}
	return events
}
