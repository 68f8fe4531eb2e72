package observed

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// registrationTime is how long servers may take to find a coordinator that has restarted. It covers the 30 seconds
// of a JVM's DNS cache, the coordinator's start, and one heartbeat.
const registrationTime = time.Minute

// Registration is what the coordinators, taken together, say about a server.
// A job tries one coordinator after another, so one coordinator that offers the server is enough.
type Registration struct {
	// Active is true if the pod is Ready and a coordinator lists the server as healthy.
	Active bool
	// TakesWork is true if a coordinator also assigns new work to the server.
	TakesWork bool
	// ExcludedByUser is true if one of the user's own lines in the exclusion file names the server.
	ExcludedByUser bool
	// Assumed is true if no coordinator can tell, so that the other fields are taken from the pod's readiness.
	Assumed bool
}

// RegistrationOf sums up the coordinators' answers about one server.
func (all Coordinators) RegistrationOf(s Server, excludedByUser sets.Set[string], now time.Time) Registration {
	if !s.Ready() {
		return Registration{}
	}
	if !slices.ContainsFunc(all, func(c Coordinator) bool { return c.shouldKnow(s, now) }) {
		return Registration{Active: true, TakesWork: true, Assumed: true}
	}
	var r Registration
	for _, c := range all {
		for _, entry := range c.CurrentEntriesFor(s) {
			r.Active = r.Active || entry.Active()
			r.TakesWork = r.TakesWork || (entry.Active() && !entry.Excluded)
			r.ExcludedByUser = r.ExcludedByUser || excludedByUser.Has(entry.ID)
		}
	}
	return r
}

// shouldKnow reports whether the coordinator answered, and would have heard from a healthy server by now.
func (c Coordinator) shouldKnow(s Server, now time.Time) bool {
	if c.PollErr != nil {
		return false
	}
	started := startTime(c.Pod, coordinator.Container)
	justRestarted := started.After(startTime(s.Pod, server.Container)) && now.Sub(started) < registrationTime
	return !justRestarted || len(c.CurrentEntriesFor(s)) > 0
}
