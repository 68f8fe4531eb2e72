package shuffle

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

// report stores the status if it changed, and marks each change with an Event.
func (r *reconciler) report(ctx context.Context, rss *v1alpha1.RemoteShuffleService, status v1alpha1.RemoteShuffleServiceStatus) error {
	before := rss.Status
	defer r.metrics.observe(rss)
	if equality.Semantic.DeepEqual(before, status) {
		return nil
	}
	// No lock: a spec edit must not undo a drain's step back, and only we write status.
	patch, err := json.Marshal([]jsonpatch.Operation{
		jsonpatch.NewOperation("test", "/metadata/uid", rss.UID), jsonpatch.NewOperation("add", "/status", status),
	})
	if err != nil {
		return err
	}
	if err := r.client.Status().Patch(ctx, rss.DeepCopy(), client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return fmt.Errorf("write status: %w", err)
	}
	rss.Status = status
	r.announce(rss, before)
	return nil
}

func (r *reconciler) announce(rss *v1alpha1.RemoteShuffleService, before v1alpha1.RemoteShuffleServiceStatus) {
	if phase := rss.Status.Phase; phase != before.Phase {
		r.events.Eventf(rss, nil, corev1.EventTypeNormal, string(phase), "Reconcile", "The phase is %s", phase)
	}
	for _, now := range rss.Status.Conditions {
		was := meta.FindStatusCondition(before.Conditions, now.Type)
		routine := slices.Contains([]string{"PodsNotReady", "ServersNotRegistered", "Upgrading", "ScalingDown", "Terminating", "NotApplied"}, now.Reason)
		if now.Status == metav1.ConditionFalse && !routine && (was == nil || was.Reason != now.Reason) {
			r.events.Eventf(rss, nil, corev1.EventTypeWarning, now.Reason, "Reconcile", "%s", now.Message)
		}
	}
	for _, d := range rss.Status.Drains {
		if !slices.ContainsFunc(before.Drains, func(was v1alpha1.Drain) bool { return was.UID == d.UID && was.Step == d.Step }) {
			pod := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: rss.Namespace, Name: d.Pod, UID: d.UID}
			r.events.Eventf(rss, pod, corev1.EventTypeNormal, "Drain"+string(d.Step), "Drain", "%s (%s): %s", d.Pod, d.Cause, d.Message)
		}
	}
}
