package shuffle

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

// labelChildren brings the objects that Uniffle's operator made into the cache, which holds only those with our
// label. Otherwise an object that the spec no longer calls for would never be seen, and never removed.
func (r *reconciler) labelChildren(ctx context.Context, rss *v1alpha1.RemoteShuffleService) error {
	unlabelled, err := labels.NewRequirement(informers.ManagedLabel, selection.DoesNotExist, nil)
	if err != nil {
		return err
	}
	for _, kind := range []schema.GroupVersionKind{
		appsv1.SchemeGroupVersion.WithKind("Deployment"),
		corev1.SchemeGroupVersion.WithKind("Service"),
		autoscalingv2.SchemeGroupVersion.WithKind("HorizontalPodAutoscaler"),
	} {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		err := r.live.List(ctx, list, client.InNamespace(rss.Namespace), client.MatchingLabelsSelector{Selector: labels.NewSelector().Add(*unlabelled)})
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
			if err := r.client.Patch(ctx, child, clients.MergeFromWithOptimisticLock(before)); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("adopt %s %s: %w", kind.Kind, child.Name, err)
			}
		}
	}
	return nil
}
