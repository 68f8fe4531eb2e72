package controller

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

const (
	// healthyPoll is how soon the status shows that a healthy service has lost a registration.
	healthyPoll = time.Minute
	// intervalPerServer keeps the drains of a large service to 100 requests a second.
	intervalPerServer = 10 * time.Millisecond
)

// nextPoll is when to poll Uniffle again, since Uniffle tells nobody of its changes. It is 0 if there is nobody to poll.
func nextPoll(o *observation, mem *memory, now time.Time) time.Duration {
	shortest := min(time.Second, o.rss.Spec.ShuffleServer.Settle()/4)
	shortest = max(shortest, minPollInterval(o))
	for _, d := range o.rss.Status.Drains {
		// These two waits take seconds, unlike the wait for a job to end.
		if d.Step == v1alpha1.StepExcluding || mem.lateJobs.Waiting(d.UID) {
			return shortest
		}
	}
	if len(o.rss.Status.Drains) > 0 {
		return 3 * shortest
	}
	if len(o.Coordinators) == 0 {
		return 0
	}

	// What has been pending for long is unlikely to change in the next second.
	next := healthyPoll
	for _, since := range pendingSince(o) {
		next = min(next, max(shortest, now.Sub(since)/8))
	}
	return next
}

// pendingSince returns the start of each thing that a service without drains is waiting for.
func pendingSince(o *observation) []time.Time {
	var times []time.Time
	for _, conditionType := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionSynced} {
		condition := meta.FindStatusCondition(o.rss.Status.Conditions, conditionType)
		if condition != nil && condition.Status != metav1.ConditionTrue {
			times = append(times, condition.LastTransitionTime.Time)
		}
	}
	if len(o.Exclusions.DrainingIDs) > 0 || !o.Exclusions.ReadByAll(o.Coordinators) {
		times = append(times, o.Exclusions.Record.Written.Time)
	}
	for _, s := range o.Servers {
		if !s.Registration.Active {
			times = append(times, s.CreationTimestamp.Time)
		}
	}
	return times
}

// minPollInterval is the least time between two passes that poll every server.
func minPollInterval(o *observation) time.Duration {
	return time.Duration(len(o.Servers)) * intervalPerServer
}
