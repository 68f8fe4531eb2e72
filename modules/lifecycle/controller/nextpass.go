package controller

import (
	"time"

	"golang.org/x/time/rate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// nextPass is the earliest time at which any part of a pass has more to do. It is zero if none has.
type nextPass struct{ at time.Time }

// by asks for a pass no later than the deadline. It ignores a zero deadline.
func (n *nextPass) by(deadline time.Time) {
	if deadline.IsZero() {
		return
	}
	if n.at.IsZero() || deadline.Before(n.at) {
		n.at = deadline
	}
}

func (n *nextPass) result(now time.Time) reconcile.Result {
	if n.at.IsZero() {
		return reconcile.Result{}
	}
	return reconcile.Result{RequeueAfter: max(n.at.Sub(now), time.Millisecond)}
}

// nextToken is when the limiter is next worth asking. The bounds keep a very high
// rate from making the controller spin, and a very low one from overflowing.
func nextToken(limiter *rate.Limiter, now time.Time) time.Time {
	const shortest, longest = 10 * time.Millisecond, time.Hour
	seconds := (1 - limiter.TokensAt(now)) / float64(limiter.Limit())
	wait := time.Duration(min(seconds, longest.Seconds()) * float64(time.Second))
	return now.Add(max(wait, shortest))
}
