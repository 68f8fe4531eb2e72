package gangs

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"
	pluginsv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
)

type world struct {
	*Registry
	time *clocktesting.FakeClock
	pods toolscache.ResourceEventHandler
}

func newWorld() world {
	w := world{time: clocktesting.NewFakeClock(time.Unix(1e9, 0))}
	w.Registry = NewRegistry(func(string) bool { return true }, w.time)
	var nobody toolscache.ResourceEventHandlerFuncs
	w.DeliverGroupsTo(nobody)
	w.pods = w.PodEvents(nobody)
	return w
}

// add makes a gang of two, a second after the last one. Its first members are bound now.
func (w world) add(name string, bound int) (key Key) {
	w.time.Step(time.Second)
	now := metav1.NewTime(w.time.Now())
	w.SetPlugins(&pluginsv1alpha1.PodGroup{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: now},
		Spec:       pluginsv1alpha1.PodGroupSpec{MinMember: 2},
	})
	for i := range 2 {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			UID:               types.UID(fmt.Sprint(name, i)),
			CreationTimestamp: now,
			Labels:            map[string]string{pluginsv1alpha1.PodGroupLabel: name},
		}}
		if i < bound {
			pod.Spec.NodeName = "node"
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, LastTransitionTime: now}}
		}
		w.pods.OnAdd(pod, false)
		key, _ = KeyOf(pod)
	}
	return key
}

func TestAClaimHoldsBackOnlyYoungerGangsThatHaveNotBegun(t *testing.T) {
	w := newWorld()
	older, waiting, younger, begun := w.add("older", 0), w.add("waiting", 0), w.add("younger", 0), w.add("begun", 1)
	w.Refused(waiting, 0, []string{"node"})
	// One attempt that does not renew the claim must not end it.
	w.Refused(waiting, 0, nil)
	for key, want := range map[Key]int{older: 0, waiting: 0, younger: 1, begun: 0} {
		if got := w.ClaimsAgainst(key); len(got) != want {
			t.Errorf("%s is held back by %v, want %d claims", key, got, want)
		}
	}
	w.time.Step(claimLifetime + time.Second)
	if got := w.ClaimsAgainst(younger); len(got) > 0 {
		t.Errorf("the claim of a gang that is no longer tried stands: %v", got)
	}
}

func TestOnlyAStartThatLatelyBrokeOffIsUndone(t *testing.T) {
	for name, tc := range map[string]struct {
		bound        int
		refusedAfter time.Duration
		want         int
	}{
		"none bound":            {0, 2 * time.Minute, 0},
		"all bound":             {2, 2 * time.Minute, 0},
		"within its timeout":    {1, 59 * time.Second, 0},
		"past its timeout":      {1, 2 * time.Minute, 1},
		"long enough to matter": {1, time.Hour, 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			key := w.add("gang", tc.bound)
			w.time.Step(tc.refusedAfter)
			w.Refused(key, 0, nil)
			if got := len(w.Stranded()); got != tc.want {
				t.Errorf("%d gangs are stranded, want %d", got, tc.want)
			}
		})
	}
}
