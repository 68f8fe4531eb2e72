package lookup

import (
	"context"
	"fmt"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ServiceAccountOf names the account that a pod runs as.
func ServiceAccountOf(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName}
}

// IsOperatorAccount asks whether an account may update the status of a namespace's RayClusters, as KubeRay's
// operator does. Unlike a label, that permission can be given only by someone who has it. Trusting the account's
// whole namespace adds no risk, because whoever can run a pod there can use the account anyway.
func IsOperatorAccount(ctx context.Context, c client.Writer, account types.NamespacedName, namespace string) (bool, error) {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:   serviceaccount.MakeUsername(account.Namespace, account.Name),
		Groups: serviceaccount.MakeGroupNames(account.Namespace),
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace:   namespace,
			Verb:        "update",
			Group:       rayv1.GroupVersion.Group,
			Resource:    "rayclusters",
			Subresource: "status",
		},
	}}
	if err := c.Create(ctx, review); err != nil {
		return false, fmt.Errorf("ask whether %s is KubeRay's operator: %w", account, err)
	}
	return review.Status.Allowed, nil
}
