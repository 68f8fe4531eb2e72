package rollout

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/render"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// CoordinatorInput is what PlanCoordinators decides from.
type CoordinatorInput struct {
	// Live has an entry for each coordinator in the spec. The entry is nil if the Deployment does not exist.
	Live    []*appsv1.Deployment
	Want    *render.Workloads
	Running observed.Coordinators
	Servers []observed.Server
	// Draining is true if a drain needs the coordinators to read the exclusion file.
	Draining bool
}

// PlanCoordinators returns the Deployments to write, and lets one coordinator roll at a time. Adopted coordinators
// read the wrong exclusion file, and are left alone until a drain needs them.
func PlanCoordinators(in CoordinatorInput) []*appsv1.Deployment {
	planned := make([]*appsv1.Deployment, len(in.Live))
	records := make([]Applied, len(in.Live))
	var outdated []int
	for i, live := range in.Live {
		if live == nil {
			planned[i] = in.Want.Coordinators[i].DeepCopy()
			records[i].rollTo(in.Want.CoordinatorTemplates[i])
			continue
		}
		planned[i] = live.DeepCopy()
		requested := workload.Digest(in.Want.CoordinatorTemplates[i].Requested)
		record, found := AppliedOf(live)
		if !found {
			record = Applied{Template: requested, Adopted: true}
		}
		records[i] = record
		if record.Template != requested || (record.Adopted && in.Draining) {
			outdated = append(outdated, i)
		} else if found {
			planned[i].Spec.Replicas = in.Want.Coordinators[i].Spec.Replicas
		}
	}

	if i, found := nextToRoll(in, outdated); found {
		records[i].rollTo(in.Want.CoordinatorTemplates[i])
		planned[i].Spec.Replicas = in.Want.Coordinators[i].Spec.Replicas
	}

	for i, record := range records {
		record.storeIn(planned[i])
		record.writeTemplate(&planned[i].Spec.Template, in.Want.CoordinatorTemplates[i])
		if !record.Adopted {
			planned[i].Spec.Strategy = in.Want.Coordinators[i].Spec.Strategy
			planned[i].Labels = labels.Merge(planned[i].Labels, in.Want.Coordinators[i].Labels)
		}
	}
	return planned
}

// nextToRoll picks the outdated coordinator that may restart now, if there is one.
func nextToRoll(in CoordinatorInput, outdated []int) (index int, found bool) {
	// A coordinator that is down anyway goes first, which is also how a bad rollout is undone.
	for _, i := range outdated {
		if !RolledOut(in.Live[i]) {
			return i, true
		}
	}
	if !AllRolledOut(in.Live) {
		return 0, false
	}
	// A coordinator that has just restarted is Ready, but knows no server until their next heartbeat.
	for _, i := range outdated {
		if len(in.Live) == 1 || !in.Running.Indispensable(in.Live[i].Name, in.Servers) {
			return i, true
		}
	}
	return 0, false
}

// RolledOut is true if the Deployment exists, and all of its pods are up to date and available.
func RolledOut(d *appsv1.Deployment) bool {
	if d == nil || d.Status.ObservedGeneration != d.Generation {
		return false
	}
	replicas := *d.Spec.Replicas
	return d.Status.Replicas == replicas && d.Status.UpdatedReplicas == replicas && d.Status.AvailableReplicas == replicas
}

// AllRolledOut is true if every one of the Deployments is RolledOut.
func AllRolledOut(deployments []*appsv1.Deployment) bool {
	return !slices.ContainsFunc(deployments, func(d *appsv1.Deployment) bool { return !RolledOut(d) })
}
