package shuffle

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// touchAnnotation is on a coordinator's pod. Only the fact that it changes matters.
const touchAnnotation = "keelson.io/exclusions-written"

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
	if err := r.writeExclusions(ctx, rss, o, p.exclusions(o)); err != nil {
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
	if value == "" {
		delete(m.Labels, server.ReleasedLabel)
	} else {
		metav1.SetMetaDataLabel(&m.ObjectMeta, server.ReleasedLabel, value)
	}
	return client.IgnoreNotFound(r.client.Patch(ctx, m.Pod, clients.MergeFromWithOptimisticLock(before)))
}

func (r *reconciler) writeExclusions(ctx context.Context, rss *v1alpha1.RemoteShuffleService, o *observation, ids sets.Set[string]) error {
	live := o.file.configMap
	want := live.DeepCopy()
	if live == nil {
		if len(ids) == 0 && (o.teardown || !ptr.Deref(rss.Spec.Coordinator.Sync, true)) {
			return nil
		}
		want = coordinator.GenerateCM(rss)
	}
	key := coordinator.ExcludeKey(rss)
	setExclusions(want, key, ids, o.coordinators, r.clock.Now())
	err := r.children.Claim(rss, want)
	if err != nil {
		return err
	}
	switch {
	case live == nil:
		err = r.client.Create(ctx, want)
		// The coordinators go with the namespace or the owner, and then no file is needed.
		if o.teardown && (apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || apierrors.IsAlreadyExists(err)) {
			return nil
		}
	case !equality.Semantic.DeepEqual(want, live):
		err = r.client.Update(ctx, want)
	}
	if err != nil {
		return err
	}
	o.file = readExclusions(want, key)
	return r.touchCoordinators(ctx, o)
}

// touchCoordinators edits the pod of each coordinator that has yet to read the file. A kubelet refreshes a
// ConfigMap volume when its pod changes, and otherwise only about once a minute. The kubelet may see
// the edit before it sees the new file, so the edit is repeated after 1, 2, 4 seconds and so on.
func (r *reconciler) touchCoordinators(ctx context.Context, o *observation) error {
	age := r.clock.Since(o.file.record.Written.Time)
	attempt := bits.Len64(uint64(max(0, age/time.Second)))
	value := fmt.Sprintf("%s/%d", o.file.configMap.ResourceVersion, attempt)
	var errs error
	for _, c := range o.coordinators {
		if o.file.readBy(c) || c.DeletionTimestamp != nil || c.Annotations[touchAnnotation] == value {
			continue
		}
		touched := c.DeepCopy()
		metav1.SetMetaDataAnnotation(&touched.ObjectMeta, touchAnnotation, value)
		err := r.client.Patch(ctx, touched, client.MergeFrom(c.Pod))
		errs = errors.Join(errs, client.IgnoreNotFound(err))
	}
	return errs
}
