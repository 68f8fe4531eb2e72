package shuffle

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// rollout is the servers' StatefulSet as it should be, and what that asks of the pods.
type rollout struct {
	applied
	set *appsv1.StatefulSet
	// observed says that the set's status names the revision of its template.
	observed bool
	// pending says that the spec has changes which wait for sync.
	pending bool
}

// planRollout decides what of the spec reaches the servers. want is nil while the
// spec cannot be rendered; what was applied before then carries on.
func planRollout(rss *v1alpha1.RemoteShuffleService, live *appsv1.StatefulSet, want *rendered, members []member) rollout {
	c := &rss.Spec.ShuffleServer
	sync, strategy := ptr.Deref(c.Sync, false), workload.Digest(c.UpgradeStrategy)
	if live == nil {
		r := rollout{set: want.servers.DeepCopy(), applied: applied{Sync: sync, Replicas: *want.servers.Spec.Replicas, Strategy: strategy}}
		r.rollTo(want.serverTemplates)
		return r
	}
	r := rollout{set: live.DeepCopy(), observed: live.Status.ObservedGeneration == live.Generation}
	var ours bool
	if r.applied, ours = appliedOf(live); !ours {
		r.applied = adoptServers(rss, live, want, members)
	}
	if c.Autoscaled() {
		r.Replicas = *live.Spec.Replicas
	} else if sync {
		r.Replicas = c.Size()
	}
	if want == nil {
		return r
	}
	template := workload.Digest(want.serverTemplates.asked)
	switchedOn := sync && !r.Sync && !r.Reset
	edited := template != r.Template || strategy != r.Strategy
	if switchedOn || (sync && edited) {
		r.begin(c.UpgradeStrategy, switchedOn, members)
		r.Strategy = strategy
		// A template that lacks only our improvements is left until servers have to restart anyway.
		improvable := r.Improved != workload.Digest(want.serverTemplates.improved)
		if template != r.Template || (improvable && len(r.Upgrade.Restart) > 0) {
			r.rollTo(want.serverTemplates)
			r.observed = false
		}
	}
	r.Sync = sync
	r.Reset = r.Reset && !sync
	r.writeTemplate(&r.set.Spec.Template, want.serverTemplates)
	r.pending = template != r.Template || !c.Autoscaled() && r.Replicas != c.Size()
	return r
}

func (r *rollout) begin(strategy v1alpha1.UpgradeStrategy, asked bool, members []member) {
	r.Upgrade = &upgrade{UpgradeStrategy: strategy}
	if strategy.Type == v1alpha1.FullRestart || strategy.Type == v1alpha1.SpecificUpgrade && asked {
		for _, m := range members {
			if r.inScope(m.ordinal()) {
				r.Upgrade.Restart = append(r.Upgrade.Restart, m.UID)
			}
		}
	}
}

func (r *rollout) podName(ordinal int32) string { return fmt.Sprintf("%s-%d", r.set.Name, ordinal) }

func (r *rollout) inScope(ordinal int32) bool {
	switch u := r.Upgrade; {
	case u == nil || ordinal < 0 || ordinal >= r.Replicas:
		return false
	case u.Type == v1alpha1.PartitionUpgrade:
		return ordinal >= ptr.Deref(u.Partition, 0)
	case u.Type == v1alpha1.SpecificUpgrade:
		return slices.Contains(u.SpecificNames, r.podName(ordinal))
	default:
		return true
	}
}

// outdated tells the servers that the upgrade has yet to replace. Until the set's
// status is current that is unknown, so the drains under way are simply kept.
func (r *rollout) outdated(drains []v1alpha1.Drain) func(member) bool {
	return func(m member) bool {
		switch {
		case !r.inScope(m.ordinal()):
			return false
		case r.observed:
			return m.revision() != r.set.Status.UpdateRevision || slices.Contains(r.Upgrade.Restart, m.UID)
		default:
			return slices.ContainsFunc(drains, func(d v1alpha1.Drain) bool { return d.UID == m.UID && d.Cause == v1alpha1.CauseUpgrade })
		}
	}
}

// progress counts the servers in scope that are yet to be replaced, and those
// whose replacement is missing, not Ready or not registered.
func (r *rollout) progress(members []member) (left, replacing int) {
	outdated := r.outdated(nil)
	byOrdinal := map[int32]member{}
	for _, m := range members {
		byOrdinal[m.ordinal()] = m
	}
	for ordinal := range r.Replicas {
		m, exists := byOrdinal[ordinal]
		switch {
		case !r.inScope(ordinal):
		case exists && outdated(m):
			left++
		case !m.registration.active || m.registration.assumed:
			replacing++
		}
	}
	return left, replacing
}

// strangers returns the specificNames that are no server of this service.
func (r *rollout) strangers(strategy v1alpha1.UpgradeStrategy) []string {
	if strategy.Type != v1alpha1.SpecificUpgrade {
		return nil
	}
	names := slices.Clone(strategy.SpecificNames)
	for ordinal := range r.Replicas {
		names = slices.DeleteFunc(names, func(name string) bool { return name == r.podName(ordinal) })
	}
	return names
}

// finish sets the replicas and the update strategy, and ends an upgrade that is done.
func (r *rollout) finish(members []member, drains []v1alpha1.Drain) {
	r.scale(members, drains)
	left, replacing := r.progress(members)
	switch status := r.set.Status; {
	case r.Upgrade != nil && (!r.observed || left+replacing > 0):
		// keelson, not the StatefulSet controller, chooses which server goes when.
		r.set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
	case r.Upgrade != nil:
		r.set.Spec.UpdateStrategy, r.Upgrade = server.Partitioned(r.oldestKept(members)), nil
	case r.observed && !r.Adopted && status.CurrentRevision == status.UpdateRevision:
		r.set.Spec.UpdateStrategy = server.Partitioned(*r.set.Spec.Replicas)
	}
	r.store(r.set)
}

// oldestKept is the lowest partition that rolls nothing.
func (r *rollout) oldestKept(members []member) int32 {
	partition := *r.set.Spec.Replicas
	for partition > 0 && slices.ContainsFunc(members, func(m member) bool {
		return m.ordinal() == partition-1 && m.revision() == r.set.Status.UpdateRevision
	}) {
		partition--
	}
	return partition
}

// scale grows at once, and shrinks only past servers that are released.
func (r *rollout) scale(members []member, drains []v1alpha1.Drain) {
	replicas := max(*r.set.Spec.Replicas, r.Replicas)
	for replicas > r.Replicas && !slices.ContainsFunc(members, func(m member) bool { return m.ordinal() == replicas-1 && !released(drains, m) }) {
		replicas--
	}
	r.set.Spec.Replicas = &replicas
}

func released(drains []v1alpha1.Drain, m member) bool {
	return slices.ContainsFunc(drains, func(d v1alpha1.Drain) bool { return d.UID == m.UID && d.Step == v1alpha1.StepReleased })
}
