package webhook

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// removal is a request to delete or to evict a pod.
type removal struct {
	pod      *corev1.Pod
	eviction bool
	dryRun   bool
	// byStatefulSetController marks a deletion that follows from the StatefulSet's spec. It asks for no drain, because
	// keelson's controller reads that spec itself, and knows which of those deletions the user meant.
	byStatefulSetController bool
}

// readRemoval reads the pod of an eviction through reader, because an Eviction carries only the pod's name.
func readRemoval(ctx context.Context, reader client.Reader, req admission.Request) (removal, error) {
	controllerUsers := []string{"system:serviceaccount:kube-system:statefulset-controller", "system:kube-controller-manager"}
	rm := removal{
		pod:                     &corev1.Pod{},
		eviction:                req.SubResource != "",
		dryRun:                  ptr.Deref(req.DryRun, false),
		byStatefulSetController: slices.Contains(controllerUsers, req.UserInfo.Username),
	}
	if req.Operation == admissionv1.Delete {
		err := utiljson.Unmarshal(req.OldObject.Raw, rm.pod)
		return rm, err
	}
	var eviction policyv1.Eviction
	if err := utiljson.Unmarshal(req.Object.Raw, &eviction); err != nil {
		return rm, err
	}
	if eviction.DeleteOptions != nil && len(eviction.DeleteOptions.DryRun) > 0 {
		rm.dryRun = true
	}
	err := reader.Get(ctx, client.ObjectKey{Namespace: req.Namespace, Name: req.Name}, rm.pod)
	return rm, err
}
