package shuffle

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

// plan is what one pass will do.
type plan struct {
	teardown bool
	// rollout is nil if there is no StatefulSet to keep or to make.
	rollout  *rollout
	drains   []v1alpha1.Drain
	outdated func(member) bool
	// left and replacing are the upgrade's progress.
	left, replacing int
}

func decide(rss *v1alpha1.RemoteShuffleService, o *observation, now time.Time) *plan {
	p := &plan{teardown: rss.DeletionTimestamp != nil, outdated: func(member) bool { return false }}
	f := fleet{config: &rss.Spec.ShuffleServer, members: o.members, teardown: p.teardown, size: int32(1<<31 - 1)}
	var want *appsv1.StatefulSet
	if o.want != nil {
		want = o.want.servers
	}
	// Adoption compares with the spec, so it waits until that can be rendered.
	if !p.teardown && (want != nil || o.set != nil && o.set.Annotations[appliedAnnotation] != "") {
		r := planRollout(rss, o.set, want, o.members)
		p.rollout, p.outdated, f.size = &r, r.outdated(rss.Status.Drains), r.Replicas
		p.left, p.replacing = r.progress(o.members)
	}
	f.outdated, f.replacing = p.outdated, p.replacing
	p.drains = selectDrains(f, rss.Status.Drains, now)
	return p
}

// settle completes the plan with what Uniffle said.
func (p *plan) settle(o *observation, e evidence) {
	for i := range p.drains {
		if d := &p.drains[i]; d.Step != v1alpha1.StepQueued {
			advance(d, o.member(d.UID), e)
		}
	}
	if p.rollout != nil {
		p.rollout.finish(o.members, p.drains)
	}
}

func (p *plan) active() []v1alpha1.Drain {
	return slices.DeleteFunc(slices.Clone(p.drains), func(d v1alpha1.Drain) bool { return d.Step == v1alpha1.StepQueued })
}

func (p *plan) tornDown(o *observation) bool {
	return p.teardown && !slices.ContainsFunc(o.members, func(m member) bool { return !released(p.drains, m) })
}

// recheck is when to ask Uniffle again. A released server is checked until it is gone.
func (p *plan) recheck(o *observation) (after time.Duration) {
	for _, d := range p.drains {
		poll := min(max(o.settings().of(o.member(d.UID)).refresh/4, 100*time.Millisecond), 3*time.Second)
		if after == 0 || poll < after {
			after = poll
		}
	}
	return after
}
