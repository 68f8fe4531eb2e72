package controller

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

// labelChildren brings the objects that Uniffle's operator made into the cache, which holds only objects with
// keelson's label. Otherwise an object that the spec no longer calls for would never be seen, and never be removed.
func (r *reconciler) labelChildren(ctx context.Context, rss *v1alpha1.RemoteShuffleService) error {
	for _, kind := range []schema.GroupVersionKind{
		appsv1.SchemeGroupVersion.WithKind("Deployment"),
		corev1.SchemeGroupVersion.WithKind("Service"),
		autoscalingv2.SchemeGroupVersion.WithKind("HorizontalPodAutoscaler"),
	} {
		if err := r.labelChildrenOfKind(ctx, rss, kind); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) labelChildrenOfKind(ctx context.Context, rss *v1alpha1.RemoteShuffleService, kind schema.GroupVersionKind) error {
	unlabelled, err := labels.Parse("!" + informers.ManagedLabel)
	if err != nil {
		return err
	}
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err = r.live.List(ctx, list, client.InNamespace(rss.Namespace), client.MatchingLabelsSelector{Selector: unlabelled})
	if err != nil {
		return fmt.Errorf("list %ss to adopt: %w", kind.Kind, err)
	}
	for i := range list.Items {
		child := &list.Items[i]
		if !metav1.IsControlledBy(child, rss) {
			continue
		}
		child.SetGroupVersionKind(kind)
		before := child.DeepCopy()
		metav1.SetMetaDataLabel(&child.ObjectMeta, informers.ManagedLabel, "true")
		err := r.client.Patch(ctx, child, clients.MergeFromWithOptimisticLock(before))
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return fmt.Errorf("adopt %s %s: %w", kind.Kind, child.Name, err)
		}
		r.actions.Record(before, "Label", "keelson watches only objects with the label "+informers.ManagedLabel)
	}
	return nil
}
