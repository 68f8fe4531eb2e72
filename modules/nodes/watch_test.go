package nodes

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

func versioned(version int) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", ResourceVersion: fmt.Sprint(version)}}
}

func filled(nodes ...*corev1.Node) *Cache {
	c, byName := NewCache(), map[string]*corev1.Node{}
	for _, node := range nodes {
		byName[node.Name] = node
	}
	c.replace(byName, "1")
	return c
}

func watchFrom(t *testing.T, c *Cache, version int) watch.Interface {
	t.Helper()
	w, err := c.Watch(t.Context(), metav1.ListOptions{ResourceVersion: fmt.Sprint(version)})
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestASlowWatchEndsAndResumesWithNothingLost(t *testing.T) {
	const last = 2 * backlog
	c, seen, watches := filled(versioned(1)), 1, 0
	w := watchFrom(t, c, seen)
	for version := 2; version <= last; version++ {
		c.apply(watch.Modified, versioned(version))
	}
	for ; seen < last; w, watches = watchFrom(t, c, seen), watches+1 {
		for event := range w.ResultChan() {
			if seen++; event.Object.(*corev1.Node).ResourceVersion != fmt.Sprint(seen) {
				t.Fatalf("got %v in place of version %d", event.Object, seen)
			}
			if seen == last {
				w.Stop()
			}
		}
	}
	if watches != 2 {
		t.Errorf("it took %d watches, want 2", watches)
	}
}

func TestAGapInHistoryEndsWatchesAndExpiresTheirVersions(t *testing.T) {
	relisted, overrun := filled(versioned(1)), filled(versioned(1))
	w := watchFrom(t, relisted, 1)
	relisted.replace(map[string]*corev1.Node{}, "9")
	if event, open := <-w.ResultChan(); open {
		t.Errorf("after a new list, the watch gives %v", event)
	}
	for version := range historyLength + 1 {
		overrun.apply(watch.Modified, versioned(version+2))
	}
	for _, c := range []*Cache{relisted, overrun} {
		if _, err := c.Watch(t.Context(), metav1.ListOptions{ResourceVersion: "1"}); !apierrors.IsResourceExpired(err) {
			t.Errorf("resuming gives %v, want an expired version", err)
		}
	}
}

func TestCallersGetCopies(t *testing.T) {
	shared := versioned(1)
	shared.Labels = map[string]string{}
	c := filled(shared)
	got, getErr := c.Get(t.Context(), "n")
	list, listErr := c.List(t.Context(), metav1.ListOptions{})
	if getErr != nil || listErr != nil {
		t.Fatal(getErr, listErr)
	}
	for _, node := range []*corev1.Node{got, &list.Items[0], (<-watchFrom(t, c, 0).ResultChan()).Object.(*corev1.Node)} {
		node.Labels["edited"] = "true"
	}
	if len(shared.Labels) > 0 {
		t.Error("an edit reached the shared object")
	}
}
