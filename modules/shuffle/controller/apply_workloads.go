package controller

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/children"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/rollout"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// applyWorkloads writes the objects that the spec calls for, and deletes the rest. One failure does not stop the
// other writes.
func (r *reconciler) applyWorkloads(ctx context.Context, o *observation, p *plan) error {
	errs := []error{r.applyCoordinatorBudget(ctx, o)}
	if o.undecodable && !o.Teardown {
		return errors.Join(append(errs, r.keepServers(ctx, o, p))...)
	}
	if o.Teardown {
		// Jobs need their coordinators for as long as any server is left to take work.
		if len(p.drains.Admitted()) == len(p.drains) {
			errs = append(errs, r.removeAdoptedCoordinators(ctx, o))
		}
		return errors.Join(errs...)
	}

	errs = append(errs, r.applyServers(ctx, o, p))
	if o.want == nil {
		return errors.Join(errs...)
	}
	if coordinatorsSynced(o.rss) {
		errs = append(errs, r.applyCoordinators(ctx, o, p))
	} else {
		errs = append(errs, r.adoptUnsyncedCoordinators(ctx, o))
	}
	errs = append(errs, r.pruneConfigCopies(ctx, o))
	return errors.Join(errs...)
}

func coordinatorsSynced(rss *v1alpha1.RemoteShuffleService) bool {
	return ptr.Deref(rss.Spec.Coordinator.Sync, true)
}

func (r *reconciler) applyAll(ctx context.Context, rss *v1alpha1.RemoteShuffleService, objects ...client.Object) error {
	var errs []error
	for _, obj := range objects {
		errs = append(errs, r.children.Apply(ctx, rss, obj))
	}
	return errors.Join(errs...)
}

func (r *reconciler) applyServers(ctx context.Context, o *observation, p *plan) error {
	if p.servers == nil {
		return nil
	}
	// The disruption budget comes first, so that no server ever runs without it.
	prerequisites := []client.Object{server.GeneratePDB(o.rss), server.GenerateSA(o.rss)}
	if o.want != nil {
		prerequisites = append(prerequisites, o.want.ServerConfig)
	}
	if err := r.applyAll(ctx, o.rss, prerequisites...); err != nil {
		return err
	}
	if err := r.writeStatefulSet(ctx, o, p.servers.StatefulSet); err != nil {
		return err
	}
	if o.rss.Spec.ShuffleServer.Autoscaled() {
		return r.children.Apply(ctx, o.rss, server.GenerateHPA(o.rss))
	}
	return r.children.Remove(ctx, o.rss, server.GenerateHPA(o.rss))
}

// keepServers is applyWorkloads for a service that could not be decoded. It writes only what follows from the
// service's name, and what an earlier spec has set in motion.
func (r *reconciler) keepServers(ctx context.Context, o *observation, p *plan) error {
	if o.statefulSet == nil {
		return nil
	}
	if err := r.applyAll(ctx, o.rss, server.GeneratePDB(o.rss), server.GenerateSA(o.rss)); err != nil {
		return err
	}
	if p.servers == nil {
		return nil
	}
	return r.writeStatefulSet(ctx, o, p.servers.StatefulSet)
}

// writeStatefulSet replaces want with what the API server stored.
func (r *reconciler) writeStatefulSet(ctx context.Context, o *observation, want *appsv1.StatefulSet) error {
	want.Labels = labels.Merge(want.Labels, server.GenerateSelector(o.rss))
	if err := children.Replace(ctx, r.workloads, o.rss, o.statefulSet, want); err != nil {
		return err
	}
	r.logStatefulSetWrite(o.statefulSet, want)
	return nil
}

// pruneConfigCopies deletes the copies of the user's ConfigMap that no pod can need again.
func (r *reconciler) pruneConfigCopies(ctx context.Context, o *observation) error {
	// During a rollout, a pod can come back on a revision that no pod has now.
	if !onOneRevision(o.statefulSet) || !rollout.AllRolledOut(o.deployments) {
		return nil
	}
	copies := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
	err := r.client.List(ctx, copies, client.InNamespace(o.rss.Namespace), client.HasLabels{workload.ConfigCopyLabel})
	if err != nil {
		return err
	}
	inUse := configMapsInUse(o)
	var errs []error
	for _, item := range copies.Items {
		if inUse.Has(item.Name) {
			continue
		}
		unused := informers.ConfigMapMetadata()
		unused.Namespace = item.Namespace
		unused.Name = item.Name
		errs = append(errs, r.children.Remove(ctx, o.rss, unused))
	}
	return errors.Join(errs...)
}

func onOneRevision(set *appsv1.StatefulSet) bool {
	if set == nil || set.Status.ObservedGeneration != set.Generation {
		return false
	}
	return set.Status.CurrentRevision == set.Status.UpdateRevision
}

// configMapsInUse names the ConfigMaps that the spec calls for, or that a template or a pod mounts.
func configMapsInUse(o *observation) sets.Set[string] {
	specs := []*corev1.PodSpec{&o.statefulSet.Spec.Template.Spec}
	for _, d := range o.deployments {
		specs = append(specs, &d.Spec.Template.Spec)
	}
	for _, s := range o.Servers {
		specs = append(specs, &s.Spec)
	}
	for _, pod := range o.coordinatorPods {
		specs = append(specs, &pod.Spec)
	}
	names := sets.New(o.want.CoordinatorConfig.Name, o.want.ServerConfig.Name)
	for _, spec := range specs {
		for _, volume := range spec.Volumes {
			if volume.ConfigMap != nil {
				names.Insert(volume.ConfigMap.Name)
			}
		}
	}
	return names
}
