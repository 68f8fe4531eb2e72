package shuffle

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// planCoordinators lets one coordinator roll at a time. Adopted ones read the
// wrong exclusion file, and are left alone until a drain needs them.
func planCoordinators(o *observation, draining bool) []*appsv1.Deployment {
	planned := make([]*appsv1.Deployment, len(o.deployments))
	records := make([]applied, len(o.deployments))
	var stale []int
	for i, live := range o.deployments {
		if live == nil {
			planned[i] = o.want.coordinators[i].DeepCopy()
			records[i].rollTo(o.want.coordinatorTemplates[i])
			continue
		}
		planned[i] = live.DeepCopy()
		asked := workload.Digest(o.want.coordinatorTemplates[i].asked)
		record, ours := appliedOf(live)
		if !ours {
			record = applied{Template: asked, Adopted: true}
		}
		records[i] = record
		if record.Template != asked || (record.Adopted && draining) {
			stale = append(stale, i)
		} else if ours {
			planned[i].Spec.Replicas = o.want.coordinators[i].Spec.Replicas
		}
	}
	if i, ok := nextCoordinator(o, stale); ok {
		records[i].rollTo(o.want.coordinatorTemplates[i])
		planned[i].Spec.Replicas = o.want.coordinators[i].Spec.Replicas
	}
	for i, record := range records {
		record.store(planned[i])
		record.writeTemplate(&planned[i].Spec.Template, o.want.coordinatorTemplates[i])
		if !record.Adopted {
			planned[i].Spec.Strategy = o.want.coordinators[i].Spec.Strategy
			planned[i].Labels = labels.Merge(planned[i].Labels, o.want.coordinators[i].Labels)
		}
	}
	return planned
}

// nextCoordinator picks the one of the stale coordinators that may restart now, if there is one.
func nextCoordinator(o *observation, stale []int) (int, bool) {
	// One that is down anyway goes first, which is also how a bad rollout is undone.
	for _, i := range stale {
		if !settled(o.deployments[i]) {
			return i, true
		}
	}
	if slices.ContainsFunc(o.deployments, func(d *appsv1.Deployment) bool { return !settled(d) }) {
		return 0, false
	}
	// A coordinator that has just restarted is Ready, and knows no server until their next heartbeat.
	for _, i := range stale {
		if len(o.deployments) == 1 || !o.coordinators.neededAlone(o.deployments[i].Name, o.members) {
			return i, true
		}
	}
	return 0, false
}

// settled is true when all of a coordinator's pods are current and available.
func settled(d *appsv1.Deployment) bool {
	return d != nil && d.Status.ObservedGeneration == d.Generation && d.Status.Replicas == *d.Spec.Replicas &&
		d.Status.UpdatedReplicas == *d.Spec.Replicas && d.Status.AvailableReplicas == *d.Spec.Replicas
}
