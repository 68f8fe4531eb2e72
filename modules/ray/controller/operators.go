package controller

import (
	"context"
	"errors"
	"time"

	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/ray/lookup"
	"github.com/keelson-io/keelson/modules/ray/resources"
)

// reviewLifetime is how long the result of a SubjectAccessReview is used.
const reviewLifetime = time.Minute

// hasOperatorLabel proves nothing, because anyone can set the label.
func hasOperatorLabel(pod client.Object) bool {
	return pod.GetLabels()[resources.ComponentLabel] == utils.ComponentName
}

// operatorFinder finds the namespaces in which KubeRay's operator runs.
type operatorFinder struct {
	client client.Client
	clock  clock.PassiveClock
	// reviews holds the accountReviews of each namespace that has RayClusters.
	reviews *lru.Cache
}

// accountReviews says which service accounts may manage the RayClusters of one namespace.
type accountReviews map[types.NamespacedName]review

type review struct {
	allowed bool
	at      time.Time
}

type foundOperators struct {
	namespaces []string
	// askAgainAfter is set if pods have the operator's label but none has its permission, which may be on its way.
	askAgainAfter time.Duration
}

// find returns the operators that may manage the clusters in a namespace. With an error, it returns the last known.
func (f *operatorFinder) find(ctx context.Context, namespace string) (foundOperators, error) {
	cached, _ := f.reviews.Get(namespace)
	previous, _ := cached.(accountReviews)

	var pods corev1.PodList
	listErr := f.client.List(ctx, &pods, client.MatchingFields{operatorIndex: "true"}, client.UnsafeDisableDeepCopy)
	accounts := sets.New[types.NamespacedName]()
	for i := range pods.Items {
		accounts.Insert(lookup.ServiceAccountOf(&pods.Items[i]))
	}
	// An account stays a candidate without a pod, so that the policies do not change while that pod is replaced.
	for account, last := range previous {
		if last.allowed {
			accounts.Insert(account)
		}
	}

	errs := []error{listErr}
	current := accountReviews{}
	namespaces := sets.New[string]()
	for account := range accounts {
		result, err := f.refresh(ctx, previous[account], account, namespace)
		errs = append(errs, err)
		current[account] = result
		if result.allowed {
			namespaces.Insert(account.Namespace)
		}
	}
	f.reviews.Add(namespace, current)

	found := foundOperators{namespaces: sets.List(namespaces)}
	if namespaces.Len() == 0 && accounts.Len() > 0 {
		found.askAgainAfter = reviewLifetime
	}
	return found, errors.Join(errs...)
}

// refresh repeats a review that has expired. If that fails, the last result stands.
func (f *operatorFinder) refresh(
	ctx context.Context, last review, account types.NamespacedName, namespace string,
) (review, error) {
	if f.clock.Since(last.at) < reviewLifetime {
		return last, nil
	}
	allowed, err := lookup.IsOperatorAccount(ctx, f.client, account, namespace)
	if err != nil {
		return last, err
	}
	return review{allowed: allowed, at: f.clock.Now()}, nil
}
