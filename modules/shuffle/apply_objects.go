package shuffle

import (
	"context"
	"errors"
	"slices"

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
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// applySupport keeps the objects that the spec calls for, and prunes the rest.
func (r *reconciler) applySupport(ctx context.Context, rss *v1alpha1.RemoteShuffleService, o *observation, p *plan) error {
	err := r.applyCoordinatorBudget(ctx, rss, o)
	if p.teardown {
		// Jobs need their coordinators for as long as any server is left to take work.
		if len(p.active()) < len(p.drains) {
			return err
		}
		return errors.Join(err, r.removeAdopted(ctx, rss, o))
	}
	err = errors.Join(err, r.applyServers(ctx, rss, o, p))
	if o.want == nil {
		return err
	}
	if ptr.Deref(rss.Spec.Coordinator.Sync, true) {
		err = errors.Join(err, r.applyCoordinators(ctx, rss, o, len(p.active()) > 0))
	} else {
		err = errors.Join(err, r.adoptFrozen(ctx, rss, o))
	}
	return errors.Join(err, r.pruneConfig(ctx, rss, o))
}

func (r *reconciler) applyAll(ctx context.Context, rss *v1alpha1.RemoteShuffleService, objects ...client.Object) (err error) {
	for _, obj := range objects {
		err = errors.Join(err, r.children.Apply(ctx, rss, obj))
	}
	return err
}

func (r *reconciler) applyServers(ctx context.Context, rss *v1alpha1.RemoteShuffleService, o *observation, p *plan) error {
	if p.rollout == nil {
		return nil
	}
	// The budget comes first, so that no server ever runs without it.
	needs := []client.Object{server.GeneratePDB(rss), server.GenerateSA(rss)}
	if o.want != nil {
		needs = append(needs, o.want.serverConfig)
	}
	if err := r.applyAll(ctx, rss, needs...); err != nil {
		return err
	}
	set := p.rollout.set
	set.Labels = labels.Merge(set.Labels, server.GenerateSelector(rss))
	if err := children.Replace(ctx, r.children, rss, o.set, set); err != nil {
		return err
	}
	if rss.Spec.ShuffleServer.Autoscaled() {
		return r.children.Apply(ctx, rss, server.GenerateHPA(rss))
	}
	return r.children.Remove(ctx, rss, server.GenerateHPA(rss))
}

// pruneConfig deletes the copies of the user's ConfigMap that no pod can need again.
func (r *reconciler) pruneConfig(ctx context.Context, rss *v1alpha1.RemoteShuffleService, o *observation) error {
	// During a rollout, a pod can come back on a revision that no pod has now.
	if o.set == nil || o.set.Status.ObservedGeneration != o.set.Generation || o.set.Status.CurrentRevision != o.set.Status.UpdateRevision ||
		slices.ContainsFunc(o.deployments, func(d *appsv1.Deployment) bool { return !settled(d) }) {
		return nil
	}
	needed := sets.New(o.want.coordinatorConfig.Name, o.want.serverConfig.Name)
	keep := func(pod *corev1.PodSpec) {
		for _, volume := range pod.Volumes {
			if volume.ConfigMap != nil {
				needed.Insert(volume.ConfigMap.Name)
			}
		}
	}
	keep(&o.set.Spec.Template.Spec)
	for _, d := range o.deployments {
		keep(&d.Spec.Template.Spec)
	}
	for _, m := range o.members {
		keep(&m.Spec)
	}
	for _, pod := range o.coordinatorPods {
		keep(&pod.Spec)
	}
	copies := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
	err := r.client.List(ctx, copies, client.InNamespace(rss.Namespace), client.HasLabels{workload.ConfigCopyLabel})
	for i := range copies.Items {
		if !needed.Has(copies.Items[i].Name) {
			stale := informers.ConfigMapMetadata()
			stale.Namespace, stale.Name = rss.Namespace, copies.Items[i].Name
			err = errors.Join(err, r.children.Remove(ctx, rss, stale))
		}
	}
	return err
}
