package controller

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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/drain"
	"github.com/keelson-io/keelson/modules/shuffle/exclusion"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// refreshAnnotation is on a coordinator's pod. Only the fact that it changes matters.
const refreshAnnotation = "keelson.io/exclusions-written"

// applyDrains writes in an order that is safe wherever it is cut short. A server never has the released label
// while it is missing from the exclusion file.
func (r *reconciler) applyDrains(ctx context.Context, o *observation, p *plan) error {
	for _, s := range o.Servers {
		if p.decided.Released(s) {
			continue
		}
		if err := r.revokeRelease(ctx, s, p.decided); err != nil {
			return err
		}
	}

	if err := r.writeExclusions(ctx, o, drain.ExcludedIDs(p.drains, &o.State)); err != nil {
		return fmt.Errorf("write the exclusion file: %w", err)
	}

	var errs []error
	for _, s := range o.Servers {
		if p.decided.Released(s) {
			errs = append(errs, r.release(ctx, s, p.decided))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return errors.Join(r.deleteOutdatedServers(ctx, o, p), r.moveServersOffSharedNodes(ctx, o, p))
}

// revokeRelease removes the released label, if the pod has it.
func (r *reconciler) revokeRelease(ctx context.Context, s observed.Server, drains drain.Index) error {
	if s.Labels[server.ReleasedLabel] == "" {
		return nil
	}
	before := s.DeepCopy()
	delete(s.Labels, server.ReleasedLabel)
	if err := r.client.Patch(ctx, s.Pod, clients.MergeFromWithOptimisticLock(before)); err != nil {
		return client.IgnoreNotFound(err)
	}
	reason := "it is no longer draining"
	if d, draining := drains[s.UID]; draining {
		reason = d.Message
	}
	r.actions.Record(s.Pod, "RevokeRelease", reason)
	return nil
}

// release sets the released label, unless the pod has it or is terminating.
func (r *reconciler) release(ctx context.Context, s observed.Server, drains drain.Index) error {
	value := server.ReleasedDrained
	if s.NothingToProtect() {
		value = server.ReleasedStopped
	}
	if s.DeletionTimestamp != nil || s.Labels[server.ReleasedLabel] == value {
		return nil
	}
	before := s.DeepCopy()
	metav1.SetMetaDataLabel(&s.ObjectMeta, server.ReleasedLabel, value)
	if err := r.client.Patch(ctx, s.Pod, clients.MergeFromWithOptimisticLock(before)); err != nil {
		return client.IgnoreNotFound(err)
	}
	d := drains[s.UID]
	r.actions.Record(s.Pod, "Release", d.Message, "cause", d.Cause)
	return nil
}

// deleteOutdatedServers deletes the released servers that an upgrade has to replace.
func (r *reconciler) deleteOutdatedServers(ctx context.Context, o *observation, p *plan) error {
	if p.servers == nil || p.servers.Upgrade == nil || !p.servers.RevisionKnown {
		return nil
	}
	// A pod that is deleted before the StatefulSet has the upgrade's strategy would come back on the old template.
	if o.statefulSet.Spec.UpdateStrategy.Type != p.servers.StatefulSet.Spec.UpdateStrategy.Type {
		return nil
	}
	var errs []error
	for _, s := range o.Servers {
		if !p.decided.Released(s) || !p.servers.Outdated(s, nil) || s.DeletionTimestamp != nil {
			continue
		}
		err := r.client.Delete(ctx, s.Pod, client.Preconditions{UID: &s.UID, ResourceVersion: &s.ResourceVersion})
		if err == nil {
			r.actions.Record(s.Pod, "Delete", fmt.Sprintf("it is released, and the %s replaces it", p.servers.Upgrade.Type))
		}
		errs = append(errs, client.IgnoreNotFound(err))
	}
	return errors.Join(errs...)
}

func (r *reconciler) writeExclusions(ctx context.Context, o *observation, ids sets.Set[string]) error {
	live := o.Exclusions.ConfigMap
	want := live.DeepCopy()
	if live == nil {
		coordinatorsManaged := coordinatorsSynced(o.rss) && !o.Teardown && !o.undecodable
		if len(ids) == 0 && !coordinatorsManaged {
			return nil
		}
		want = coordinator.GenerateCM(o.rss)
	}
	key := coordinator.ExcludeKey(o.rss)
	exclusion.Set(want, key, ids, o.Coordinators, r.clock.Now())
	if err := r.children.Claim(o.rss, want); err != nil {
		return err
	}

	switch {
	case live == nil:
		err := r.client.Create(ctx, want)
		// The coordinators go with the namespace or with their owner, and then no file is needed.
		if o.Teardown && (apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || apierrors.IsAlreadyExists(err)) {
			return nil
		}
		if err != nil {
			return err
		}
		r.actions.Record(want, "Create", "the coordinators need an exclusion file", "excluded", len(ids))
	case !equality.Semantic.DeepEqual(want, live):
		if err := r.client.Update(ctx, want); err != nil {
			return err
		}
		r.actions.Record(want, "Update", "to list the servers that must take no new work", "excluded", len(ids))
	}
	o.Exclusions = exclusion.Read(want, key)
	return r.refreshCoordinatorVolumes(ctx, o)
}

// refreshCoordinatorVolumes annotates the pod of each coordinator that has yet to read the file. A kubelet refreshes
// a ConfigMap volume when the pod changes, and otherwise only about once a minute. The kubelet may see the annotation
// before it sees the new file, so the annotation changes again after 1, 2, 4 seconds and so on.
func (r *reconciler) refreshCoordinatorVolumes(ctx context.Context, o *observation) error {
	age := r.clock.Since(o.Exclusions.Record.Written.Time)
	attempt := bits.Len64(uint64(max(0, age/time.Second)))
	value := fmt.Sprintf("%s/%d", o.Exclusions.ConfigMap.ResourceVersion, attempt)
	var errs []error
	for _, c := range o.Coordinators {
		if o.Exclusions.ReadBy(c) || c.DeletionTimestamp != nil || c.Annotations[refreshAnnotation] == value {
			continue
		}
		annotated := c.DeepCopy()
		metav1.SetMetaDataAnnotation(&annotated.ObjectMeta, refreshAnnotation, value)
		err := r.client.Patch(ctx, annotated, client.MergeFrom(c.Pod))
		if err == nil {
			r.actions.V(1).Record(annotated, "Annotate", "so that its kubelet refreshes the exclusion file")
		}
		errs = append(errs, client.IgnoreNotFound(err))
	}
	return errors.Join(errs...)
}
