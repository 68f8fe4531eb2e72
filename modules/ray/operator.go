package ray

import (
	"context"
	"errors"
	"fmt"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	componentLabel = "app.kubernetes.io/component"
	// reviewLifetime is how long the API server's word on an account is good for.
	reviewLifetime = time.Minute
)

// claimsToBeOperator goes by a label that anyone can set.
func claimsToBeOperator(pod *corev1.Pod) bool {
	return pod.Labels[componentLabel] == utils.ComponentName
}

func accountOf(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName}
}

// operatesIn asks whether an account may write the status of a namespace's RayClusters, as KubeRay's operator does.
// Only someone with that right can grant it. Whoever can run a pod beside the operator can use its account anyway.
func operatesIn(ctx context.Context, c client.Writer, account types.NamespacedName, namespace string) (bool, error) {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:   serviceaccount.MakeUsername(account.Namespace, account.Name),
		Groups: serviceaccount.MakeGroupNames(account.Namespace),
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: "update", Group: rayv1.GroupVersion.Group, Resource: "rayclusters", Subresource: "status",
		},
	}}
	if err := c.Create(ctx, review); err != nil {
		return false, fmt.Errorf("ask whether %s is KubeRay's operator: %w", account, err)
	}
	return review.Status.Allowed, nil
}

// operatorFinder knows where KubeRay's operator runs.
type operatorFinder struct {
	client client.Client
	clock  clock.PassiveClock
	// reviews has the reviews for each namespace that is operated in. They outlast an operator's pod while that is replaced.
	reviews *lru.Cache
}

type review struct {
	allowed bool
	at      time.Time
}

// namespacesFor returns the namespaces of the operators that may manage the clusters in namespace. With an error, it returns those last known.
// unsure says that some pod has the label and lacks the right, which it may be about to get.
func (f *operatorFinder) namespacesFor(ctx context.Context, namespace string) (found []string, unsure bool, err error) {
	var pods corev1.PodList
	err = f.client.List(ctx, &pods, client.MatchingFields{operatorField: "true"}, client.UnsafeDisableDeepCopy)
	cached, _ := f.reviews.Get(namespace)
	before, _ := cached.(map[types.NamespacedName]review)

	accounts := sets.New[types.NamespacedName]()
	for i := range pods.Items {
		accounts.Insert(accountOf(&pods.Items[i]))
	}
	for account, last := range before {
		if last.allowed {
			accounts.Insert(account)
		}
	}
	reviews, namespaces := map[types.NamespacedName]review{}, sets.New[string]()
	for account := range accounts {
		last := before[account]
		if f.clock.Since(last.at) >= reviewLifetime {
			allowed, reviewErr := operatesIn(ctx, f.client, account, namespace)
			if reviewErr == nil {
				last = review{allowed, f.clock.Now()}
			}
			err = errors.Join(err, reviewErr)
		}
		reviews[account] = last
		if last.allowed {
			namespaces.Insert(account.Namespace)
		}
	}
	f.reviews.Add(namespace, reviews)
	return sets.List(namespaces), len(namespaces) == 0 && len(accounts) > 0, err
}
