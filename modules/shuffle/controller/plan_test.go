package controller

import (
	"fmt"
	"testing"
	"time"

	"github.com/keelson-io/keelson/modules/shuffle/drain"
	"github.com/keelson-io/keelson/modules/shuffle/rollout"
	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
)

// BenchmarkPlan is the deciding part of a pass while a service is scaled down to one server, so that all others have a drain.
func BenchmarkPlan(b *testing.B) {
	for _, servers := range []int{100, 1000, 10000} {
		b.Run(fmt.Sprint(servers, " servers"), func(b *testing.B) {
			before := shuffletest.Service(b, fmt.Sprintf("shuffleServer: {sync: true, replicas: %d}", servers))
			created := rollout.PlanServers(before, nil, shuffletest.Render(b, before, ""), nil)
			created.Complete(nil, nil)
			after := shuffletest.Service(b, fmt.Sprintf("shuffleServer: {sync: true, replicas: 1, drain: {maxParallel: %d}}", servers))
			o := &observation{rss: after, want: shuffletest.Render(b, after, ""), statefulSet: created.StatefulSet}
			for ordinal := range servers {
				o.Servers = append(o.Servers, shuffletest.Server(ordinal, "a"))
			}
			mem := &memory{}
			for b.Loop() {
				p := newPlan(o, time.Now())
				p.complete(o, mem, time.Now())
				drain.ExcludedIDs(p.drains, &o.State)
				after.Status = statusOf(o, p, nil, "")
			}
			if len(after.Status.Drains) != servers-1 {
				b.Fatalf("%d servers have a drain, want all but one", len(after.Status.Drains))
			}
		})
	}
}
