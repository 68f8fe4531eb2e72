package controller

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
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

const (
	// reviewLifetime is how long the result of a SubjectAccessReview is used.
	reviewLifetime = time.Minute
	// maxReviews bounds the reviews in one reconcile. A tenant can label any number of pods, each with an account of its own.
	maxReviews = 10
)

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
	// askAgainAfter is set if some accounts have not been reviewed yet, or if none has the permission, which may be on its way.
	askAgainAfter time.Duration
}

// find returns the operators that may manage the clusters in a namespace. With an error, it returns the last known.
func (f *operatorFinder) find(ctx context.Context, namespace string) (foundOperators, error) {
	cached, _ := f.reviews.Get(namespace)
	previous, _ := cached.(accountReviews)

	var pods corev1.PodList
	listErr := f.client.List(ctx, &pods, client.MatchingFields{operatorIndex: "true"}, client.UnsafeDisableDeepCopy)
	accounts := candidates(pods.Items, previous)

	errs := []error{listErr}
	current := accountReviews{}
	namespaces := sets.New[string]()
	reviews := 0
	unreviewed := false
	for _, account := range accounts {
		result := previous[account]
		if f.clock.Since(result.at) >= reviewLifetime && reviews < maxReviews {
			reviews++
			var err error
			result, err = f.refresh(ctx, result, account, namespace)
			errs = append(errs, err)
		}
		unreviewed = unreviewed || result.at.IsZero()
		current[account] = result
		if result.allowed {
			namespaces.Insert(account.Namespace)
		}
	}
	f.reviews.Add(namespace, current)

	found := foundOperators{namespaces: sets.List(namespaces)}
	switch {
	case namespaces.Len() == 0 && unreviewed:
		found.askAgainAfter = time.Second
	case unreviewed || (namespaces.Len() == 0 && len(accounts) > 0):
		found.askAgainAfter = reviewLifetime
	}
	return found, errors.Join(errs...)
}

// candidates returns the accounts to review, most urgent first: those that were allowed, then
// those that have waited longest for a review, and among those the accounts of the oldest pods.
func candidates(pods []corev1.Pod, previous accountReviews) []types.NamespacedName {
	since := map[types.NamespacedName]time.Time{}
	for i := range pods {
		account := lookup.ServiceAccountOf(&pods[i])
		created := pods[i].CreationTimestamp.Time
		if earliest, seen := since[account]; !seen || created.Before(earliest) {
			since[account] = created
		}
	}
	// An account stays a candidate without a pod, so that the policies do not change while that pod is replaced.
	var allowed []types.NamespacedName
	for account, last := range previous {
		if last.allowed {
			allowed = append(allowed, account)
			delete(since, account)
		}
	}
	byReview := func(a, b types.NamespacedName) int {
		return cmp.Or(previous[a].at.Compare(previous[b].at), since[a].Compare(since[b]))
	}
	slices.SortFunc(allowed, byReview)
	return append(allowed, slices.SortedFunc(maps.Keys(since), byReview)...)
}

// refresh repeats a review that has expired. If that fails, the last result stands.
func (f *operatorFinder) refresh(
	ctx context.Context, last review, account types.NamespacedName, namespace string,
) (review, error) {
	allowed, err := lookup.IsOperatorAccount(ctx, f.client, account, namespace)
	if err != nil {
		return last, err
	}
	return review{allowed: allowed, at: f.clock.Now()}, nil
}
