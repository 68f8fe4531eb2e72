package shuffle

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// planCoordinators lets one coordinator roll at a time. Adopted ones read the
// wrong exclusion file, and are left alone until a drain needs them.
func planCoordinators(live, want []*appsv1.Deployment, draining bool) []*appsv1.Deployment {
	planned, stale := make([]*appsv1.Deployment, len(want)), []int{}
	roll := func(i int) {
		setTemplate(&planned[i].Spec.Template, want[i].Spec.Template)
		planned[i].Spec.Strategy, planned[i].Spec.Replicas = want[i].Spec.Strategy, want[i].Spec.Replicas
		planned[i].Labels = labels.Merge(planned[i].Labels, want[i].Labels)
		applied{Template: workload.Digest(want[i].Spec.Template)}.store(planned[i])
	}
	for i := range want {
		if planned[i] = live[i].DeepCopy(); live[i] == nil {
			planned[i] = want[i].DeepCopy()
			roll(i)
			continue
		}
		template := workload.Digest(want[i].Spec.Template)
		a, ours := appliedOf(live[i])
		if !ours {
			a = applied{Template: template, Adopted: true}
			a.store(planned[i])
		}
		switch {
		case a.Template != template || a.Adopted && draining:
			stale = append(stale, i)
		case !a.Adopted:
			roll(i)
		case ours:
			planned[i].Spec.Replicas = want[i].Spec.Replicas
		}
	}
	// One that is down anyway goes first, which is also how a bad rollout is undone.
	if at := slices.IndexFunc(stale, func(i int) bool { return !settled(live[i]) }); at >= 0 {
		roll(stale[at])
	} else if len(stale) > 0 && !slices.ContainsFunc(live, func(d *appsv1.Deployment) bool { return !settled(d) }) {
		roll(stale[0])
	}
	return planned
}

// settled is true when all of a coordinator's pods are current and available.
func settled(d *appsv1.Deployment) bool {
	return d != nil && d.Status.ObservedGeneration == d.Generation && d.Status.Replicas == *d.Spec.Replicas &&
		d.Status.UpdatedReplicas == *d.Spec.Replicas && d.Status.AvailableReplicas == *d.Spec.Replicas
}
