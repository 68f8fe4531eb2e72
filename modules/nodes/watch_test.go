package nodes

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

func nodeAtVersion(version int) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", ResourceVersion: fmt.Sprint(version)}}
}

// cacheOf returns a cache that has listed one node at version 1.
func cacheOf(node *corev1.Node) *WatchCache {
	c := NewWatchCache()
	c.replace(map[string]*corev1.Node{node.Name: node}, 1)
	return c
}

func update(t *testing.T, c *WatchCache, version int) {
	t.Helper()
	if err := (reflectorStore{cache: c}).Update(nodeAtVersion(version)); err != nil {
		t.Fatal(err)
	}
}

func watchFrom(t *testing.T, c *WatchCache, version int) watch.Interface {
	t.Helper()
	w, err := c.Watch(t.Context(), metav1.ListOptions{ResourceVersion: fmt.Sprint(version)})
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestASlowWatchEndsAndResumesWithNothingLost(t *testing.T) {
	const last = 2 * backlog
	c := cacheOf(nodeAtVersion(1))
	seen := 1
	w := watchFrom(t, c, seen)
	for version := 2; version <= last; version++ {
		update(t, c, version)
	}
	watches := 0
	for seen < last {
		for event := range w.ResultChan() {
			seen++
			if event.Object.(*corev1.Node).ResourceVersion != fmt.Sprint(seen) {
				t.Fatalf("got %v in place of version %d", event.Object, seen)
			}
			if seen == last {
				w.Stop()
			}
		}
		watches++
		w = watchFrom(t, c, seen)
	}
	if watches != 2 {
		t.Errorf("it took %d watches, want 2", watches)
	}
}

func TestAGapInHistoryEndsWatchesAndExpiresTheirVersions(t *testing.T) {
	relisted := cacheOf(nodeAtVersion(1))
	w := watchFrom(t, relisted, 1)
	relisted.replace(map[string]*corev1.Node{}, 9)
	if event, open := <-w.ResultChan(); open {
		t.Errorf("after a new list, the watch gives %v", event)
	}
	overrun := cacheOf(nodeAtVersion(1))
	for version := range historyLength + 1 {
		update(t, overrun, version+2)
	}
	for _, c := range []*WatchCache{relisted, overrun} {
		_, err := c.Watch(t.Context(), metav1.ListOptions{ResourceVersion: "1"})
		if !apierrors.IsResourceExpired(err) {
			t.Errorf("resuming gives %v, want an expired version", err)
		}
	}
}

func TestBookmarksGoOnlyToWatchesThatAskForThem(t *testing.T) {
	c := cacheOf(nodeAtVersion(1))
	plain := watchFrom(t, c, 1)
	asking, err := c.Watch(t.Context(), metav1.ListOptions{ResourceVersion: "1", AllowWatchBookmarks: true})
	if err != nil {
		t.Fatal(err)
	}
	if err := (reflectorStore{cache: c}).Bookmark("5"); err != nil {
		t.Fatal(err)
	}
	update(t, c, 6)
	if event := <-asking.ResultChan(); event.Type != watch.Bookmark || event.Object.(*corev1.Node).ResourceVersion != "5" {
		t.Errorf("the watch that asked starts with %v", event)
	}
	if event := <-plain.ResultChan(); event.Type != watch.Modified {
		t.Errorf("the other watch starts with %v", event)
	}
}

func TestCallersGetCopies(t *testing.T) {
	shared := nodeAtVersion(1)
	shared.Labels = map[string]string{}
	c := cacheOf(shared)
	got, err := c.Get(t.Context(), "n")
	if err != nil {
		t.Fatal(err)
	}
	list, err := c.List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	event := <-watchFrom(t, c, 0).ResultChan()
	for _, node := range []*corev1.Node{got, &list.Items[0], event.Object.(*corev1.Node)} {
		node.Labels["edited"] = "true"
	}
	if len(shared.Labels) > 0 {
		t.Error("an edit reached the shared object")
	}
}
