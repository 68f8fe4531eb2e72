package shuffle

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// applyDrains writes in an order that is safe wherever it is cut short: a server
// is never marked as released while it is not excluded.
func (r *reconciler) applyDrains(ctx context.Context, rss *v1alpha1.RemoteShuffleService, o *observation, p *plan) error {
	for _, m := range o.members {
		if !released(p.drains, m) {
			if err := r.mark(ctx, m, ""); err != nil {
				return err
			}
		}
	}
	if err := r.writeExclusions(ctx, rss, o, p.active()); err != nil {
		return fmt.Errorf("write the exclusion file: %w", err)
	}
	var errs error
	for _, m := range o.members {
		if released(p.drains, m) {
			errs = errors.Join(errs, r.release(ctx, m))
		}
	}
	if errs != nil || p.rollout == nil {
		return errs
	}
	// A pod deleted before the set has the new template would come back on the old.
	if p.rollout.observed && p.rollout.Upgrade != nil && o.set.Spec.UpdateStrategy.Type == p.rollout.set.Spec.UpdateStrategy.Type {
		for _, m := range o.members {
			if released(p.drains, m) && p.outdated(m) && m.DeletionTimestamp == nil {
				errs = errors.Join(errs, client.IgnoreNotFound(r.client.Delete(ctx, m.Pod, client.Preconditions{UID: &m.UID, ResourceVersion: &m.ResourceVersion})))
			}
		}
	}
	return errs
}

func (r *reconciler) release(ctx context.Context, m member) error {
	switch {
	case m.DeletionTimestamp != nil:
		return nil
	case m.stopped() != "":
		return r.mark(ctx, m, releasedStopped)
	default:
		return r.mark(ctx, m, releasedDrained)
	}
}

func (r *reconciler) mark(ctx context.Context, m member, value string) error {
	if m.Labels[server.ReleasedLabel] == value {
		return nil
	}
	before := m.DeepCopy()
	if metav1.SetMetaDataLabel(&m.ObjectMeta, server.ReleasedLabel, value); value == "" {
		delete(m.Labels, server.ReleasedLabel)
	}
	return client.IgnoreNotFound(r.client.Patch(ctx, m.Pod, platform.Locked(before)))
}

func (r *reconciler) writeExclusions(ctx context.Context, rss *v1alpha1.RemoteShuffleService, o *observation, drains []v1alpha1.Drain) error {
	var ids []string
	for _, d := range drains {
		ids = append(ids, d.ServerIDs...)
	}
	want := o.exclusions.DeepCopy()
	if want == nil {
		if len(ids) == 0 && (o.teardown || !ptr.Deref(rss.Spec.Coordinator.Sync, true)) {
			return nil
		}
		want = coordinator.GenerateCM(rss)
	}
	if want.Data == nil {
		want.Data = map[string]string{}
	}
	// Coordinators that have not rolled yet may read a file of another name.
	want.Data[coordinator.ExcludeKey(rss)] += ""
	for key, file := range want.Data {
		want.Data[key] = withExclusions(file, ids)
	}
	if err := r.children.Claim(rss, want); err != nil || equality.Semantic.DeepEqual(want, o.exclusions) {
		return err
	}
	if o.exclusions != nil {
		return r.client.Update(ctx, want)
	}
	// The coordinators go with the namespace or the owner, and then none is needed.
	err := r.client.Create(ctx, want)
	if o.teardown && (apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || apierrors.IsAlreadyExists(err)) {
		return nil
	}
	return err
}
