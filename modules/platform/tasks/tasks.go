// Package tasks runs long-lived work that is not a controller.
package tasks

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Runner starts tasks with the daemon, and cancels their contexts when it stops.
// A task that returns an error ends the process. One that can recover reports to its module's health instead.
type Runner struct{ manager manager.Manager }

// NewRunner returns a Runner whose tasks belong to the manager.
func NewRunner(mgr manager.Manager) Runner { return Runner{manager: mgr} }

// OnLeader runs the task once this replica holds the Lease.
func (r Runner) OnLeader(task func(context.Context) error) error {
	return r.manager.Add(manager.RunnableFunc(task))
}

// OnEveryReplica runs the task without waiting for the Lease.
func (r Runner) OnEveryReplica(task func(context.Context) error) error {
	return r.manager.Add(everyReplica(task))
}

type everyReplica func(context.Context) error

func (task everyReplica) Start(ctx context.Context) error { return task(ctx) }

func (everyReplica) NeedLeaderElection() bool { return false }
