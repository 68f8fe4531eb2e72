// Package drain decides which shuffle servers drain, and when each of them may be removed. It does no I/O.
//
// The controller calls three functions in each pass, in this order:
//
//  1. Wanted lists the servers that have a cause to drain. A new drain is Queued.
//  2. Admit moves drains from Queued to Excluding, or back, so that enough servers keep taking work.
//  3. Advance moves each admitted drain between Excluding, Emptying and Released.
//
// A drain is "admitted" once it has left the queue. That has nothing to do with admission webhooks.
//
// The controller polls the coordinators before Wanted, and the servers between Wanted and Admit.
// docs/shuffle.md has the state diagram.
package drain

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/exclusion"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
)

// State is what one pass has observed of a service.
type State struct {
	Servers      []observed.Server
	Coordinators observed.Coordinators
	Exclusions   exclusion.File
	// Teardown is true once the RemoteShuffleService is being deleted.
	Teardown bool
	// HasCoordinatorDeployment is true if a Deployment exists that could start a coordinator.
	HasCoordinatorDeployment bool
	// PollStart and PollEnd are the times just before and just after the servers were polled.
	PollStart, PollEnd time.Time
}

// ServersByUID is for looking up the servers of many drains.
func (st *State) ServersByUID() map[types.UID]observed.Server {
	servers := make(map[types.UID]observed.Server, len(st.Servers))
	for _, s := range st.Servers {
		servers[s.UID] = s
	}
	return servers
}

// jobsMayNeedServers reports whether a job may be running that can ask a coordinator for servers for its next shuffle.
func (st *State) jobsMayNeedServers() bool {
	if st.Teardown && !st.HasCoordinatorDeployment && len(st.Coordinators) == 0 {
		return false
	}
	if !st.Coordinators.AnyAnswered() {
		return slices.ContainsFunc(st.Servers, observed.Server.MayBeInUse)
	}
	// The coordinators hear from every job, also from one that is between shuffles or whose server hangs.
	knowsAJob := func(c observed.Coordinator) bool { return c.View.Apps > 0 }
	return slices.ContainsFunc(st.Servers, observed.Server.Busy) || slices.ContainsFunc(st.Coordinators, knowsAJob)
}

// Target is what the spec and the servers' rollout ask for.
type Target struct {
	// Config has the drain settings.
	Config *v1alpha1.ShuffleServerConfig
	// Replicas is how many servers there should be. It is nil while keelson does not manage the StatefulSet.
	Replicas *int32
	// Outdated holds the servers that the upgrade under way has yet to replace.
	Outdated map[types.UID]bool
	// Starting counts the upgrade's new servers that take no work yet.
	Starting int
}

// List is the drains of one service, as in status.drains.
type List []v1alpha1.Drain

// Admitted returns the drains that have left the queue.
func (l List) Admitted() List {
	return slices.DeleteFunc(slices.Clone(l), func(d v1alpha1.Drain) bool { return d.Step == v1alpha1.StepQueued })
}

// Index is a List by the UID of each drain's server.
type Index map[types.UID]v1alpha1.Drain

// ByUID is a copy, which does not follow later changes to the list.
func (l List) ByUID() Index {
	index := make(Index, len(l))
	for _, d := range l {
		index[d.UID] = d
	}
	return index
}

// Released reports whether the server's drain has reached the step Released.
func (x Index) Released(s observed.Server) bool { return x[s.UID].Step == v1alpha1.StepReleased }

// AllReleased reports whether every one of the servers is released.
func (x Index) AllReleased(servers []observed.Server) bool {
	return !slices.ContainsFunc(servers, func(s observed.Server) bool { return !x.Released(s) })
}
