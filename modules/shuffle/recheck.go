package shuffle

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

const (
	// restingPoll is how soon status shows that a healthy service has lost a registration.
	restingPoll = time.Minute
	// perServer keeps the drains of a large service to 100 requests a second.
	perServer = 10 * time.Millisecond
)

// nextPoll is when to ask Uniffle again, which tells nobody of its changes. It is 0 if there is nothing to ask.
func nextPoll(rss *v1alpha1.RemoteShuffleService, o *observation, mem *memory, now time.Time) time.Duration {
	quick := min(time.Second, rss.Spec.ShuffleServer.Settle()/4)
	quick = max(quick, pollingTime(o))
	for _, d := range rss.Status.Drains {
		// These waits take seconds, unlike a job.
		s := mem.settling[d.UID]
		if d.Step == v1alpha1.StepExcluding || (s != nil && !s.done) {
			return quick
		}
	}
	if len(rss.Status.Drains) > 0 {
		return 3 * quick
	}
	if len(o.coordinators) == 0 {
		return 0
	}

	// What has been wrong for long is unlikely to mend in the next second.
	next := restingPoll
	pendingSince := func(since time.Time) { next = min(next, max(quick, now.Sub(since)/8)) }
	for _, kind := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionSynced} {
		if c := meta.FindStatusCondition(rss.Status.Conditions, kind); c != nil && c.Status != metav1.ConditionTrue {
			pendingSince(c.LastTransitionTime.Time)
		}
	}
	if len(o.file.ourIDs) > 0 || !o.file.readByAll(o.coordinators) {
		pendingSince(o.file.record.Written.Time)
	}
	for _, m := range o.members {
		if !m.registration.active {
			pendingSince(m.CreationTimestamp.Time)
		}
	}
	return next
}

// pollingTime is the least time between two passes that ask every server.
func pollingTime(o *observation) time.Duration { return time.Duration(len(o.members)) * perServer }
