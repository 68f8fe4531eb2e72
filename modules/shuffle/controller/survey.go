package controller

import (
	"context"
	"slices"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/keelson-io/keelson/modules/platform/panics"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

// surveyInterval is the least time between two polls of the servers that are only for the status.
const surveyInterval = 30 * time.Second

// survey keeps status.busyServers up to date. It is for people, and no decision reads it.
// polled says that this pass has asked the servers already, for the sake of a drain.
func (r *reconciler) survey(ctx context.Context, o *observation, mem *memory, polled bool) []v1alpha1.ServerLoad {
	due := r.clock.Since(mem.surveyedAt) >= surveyInterval
	if !polled && !due {
		return o.rss.Status.BusyServers
	}
	previous := map[string]v1alpha1.ServerLoad{}
	for _, load := range o.rss.Status.BusyServers {
		previous[load.Pod] = load
	}
	// The pass goes on to decide by the servers that it has, which must not seem to have been polled.
	asked := *o
	if !polled {
		asked.Servers = slices.Clone(o.Servers)
		r.pollServers(ctx, &asked)
	}
	loads := make([]v1alpha1.ServerLoad, len(asked.Servers))
	workqueue.ParallelizeUntil(ctx, parallelPolls, len(loads), func(i int) {
		defer panics.Recover(ctx, func(error) {})
		s := asked.Servers[i]
		switch {
		case !s.MayBeInUse():
		case s.Load == nil:
			// A server that is only starting has no app yet.
			if s.Registration.Active || polled {
				loads[i] = v1alpha1.ServerLoad{Pod: s.Name, Unreachable: true}
			}
		default:
			// The count of apps lags behind that of partitions.
			loads[i] = v1alpha1.ServerLoad{Pod: s.Name, Apps: max(1, s.Load.Apps)}
			if known := previous[s.Name]; known.Apps == loads[i].Apps && !due {
				loads[i].LargestApps = known.LargestApps
				return
			}
			loads[i].LargestApps, _ = r.uniffle.LargestApps(ctx, s.HTTPAddress()) // the count stands without the names
		}
	})
	if due {
		mem.surveyedAt = r.clock.Now()
	}
	return slices.DeleteFunc(loads, func(load v1alpha1.ServerLoad) bool { return load.Pod == "" })
}
