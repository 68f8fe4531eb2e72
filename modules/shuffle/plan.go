package shuffle

import (
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

// plan is what one pass will do.
type plan struct {
	teardown bool
	config   *v1alpha1.ShuffleServerConfig
	// size is how many servers there should be.
	size int32
	// rollout is nil if there is no StatefulSet to keep or to make.
	rollout *rollout
	drains  []v1alpha1.Drain
	// outdated tells the servers that the upgrade under way has yet to replace.
	outdated func(member) bool
	// left counts those servers, and replacing the upgrade's new servers that take no work yet.
	left, replacing int
}

// newPlan decides what of the spec reaches the servers, and which of them have a cause to drain.
func newPlan(rss *v1alpha1.RemoteShuffleService, o *observation, now time.Time) *plan {
	p := &plan{teardown: o.teardown, config: &rss.Spec.ShuffleServer, size: math.MaxInt32, outdated: func(member) bool { return false }}
	// Adoption compares with the spec, so it waits until that can be rendered.
	appliedBefore := o.set != nil && o.set.Annotations[appliedAnnotation] != ""
	if !p.teardown && (o.want != nil || appliedBefore) {
		r := planRollout(rss, o.set, o.want, o.members)
		p.rollout = &r
		p.outdated = r.outdated(rss.Status.Drains)
		p.size = r.Replicas
		p.left, p.replacing = r.progress(o.members)
	}
	p.drains = p.wantedDrains(o.members, rss.Status.Drains, now)
	return p
}

// complete moves the drains and the rollout as far as Uniffle's answers allow.
func (p *plan) complete(o *observation, mem *memory, now time.Time) {
	p.admitDrains(o, now)
	before := mem.settling
	mem.settling = map[types.UID]*settling{}
	for i := range p.drains {
		d := &p.drains[i]
		if d.Step == v1alpha1.StepQueued {
			continue
		}
		if s := advance(d, before[d.UID], o, p.config); s != nil {
			mem.settling[d.UID] = s
		}
	}
	if p.rollout != nil {
		p.rollout.finish(o.members, p.drains)
	}
}

// exclusions returns the IDs that belong in the exclusion file.
func (p *plan) exclusions(o *observation) sets.Set[string] {
	ids := sets.New[string]()
	for _, d := range p.active() {
		ids.Insert(d.ServerIDs...)
	}
	// A coordinator offers a dead server to jobs until its heartbeat times out, so its line stays that long.
	departed := o.file.ourIDs.Difference(ids)
	if len(departed) == 0 {
		return ids
	}
	for _, m := range o.members {
		if m.ready() {
			departed.Delete(m.ids(o.coordinators)...)
		}
	}
	for _, c := range o.coordinators {
		if c.err != nil {
			return ids.Union(departed)
		}
		for _, node := range slices.Concat(slices.Collect(maps.Values(c.view.Nodes))...) {
			if departed.Has(node.ID) {
				ids.Insert(node.ID)
			}
		}
	}
	return ids
}

func (p *plan) active() []v1alpha1.Drain {
	return slices.DeleteFunc(slices.Clone(p.drains), func(d v1alpha1.Drain) bool { return d.Step == v1alpha1.StepQueued })
}

func (p *plan) tornDown(o *observation) bool {
	return p.teardown && !slices.ContainsFunc(o.members, func(m member) bool { return !released(p.drains, m) })
}
