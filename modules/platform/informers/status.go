package informers

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

const (
	// refusalRetry is how soon a refused request is sent again. client-go would come to wait for up to a minute.
	refusalRetry = 2 * time.Second
	// loadLimit is how long an informer may take to sync before that counts as a problem.
	loadLimit = 2 * time.Minute
)

// status says whether one informer is up to date.
type status struct {
	kind      string
	created   time.Time
	hasSynced func() bool
	failure   atomic.Pointer[error]
}

// problem returns why the informer cannot be trusted, or nil.
func (s *status) problem() error {
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	if !s.hasSynced() && time.Since(s.created) > loadLimit {
		return fmt.Errorf("the %s objects have not loaded within %s", s.kind, loadLimit)
	}
	return nil
}

// loading is true while the informer has neither synced nor failed.
func (s *status) loading() bool { return !s.hasSynced() && s.problem() == nil }

func (s *status) fail(cause error) {
	// Only the text is kept. A reader must not take the informer's NotFound for that of its own object.
	failure := fmt.Errorf("cannot watch %s objects: %s", s.kind, cause.Error())
	s.failure.Store(&failure)
}

// observe records how each request of the informer ends. A broken connection is not recorded:
// it is not particular to one kind, and a leader that cannot reach the API server loses the Lease.
func (s *status) observe(source toolscache.ListerWatcherWithContext) *toolscache.ListWatch {
	return &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := untilAllowed(ctx, s, func() (runtime.Object, error) { return source.ListWithContext(ctx, options) })
			// A conversion webhook or an aggregated API server is down. After such an error in a watch, the informer lists.
			if apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) {
				s.fail(err)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return untilAllowed(ctx, s, func() (watch.Interface, error) { return source.WatchWithContext(ctx, options) })
		},
	}
}

// untilAllowed repeats a request for as long as keelson lacks the permission, or the cluster lacks the API.
func untilAllowed[T any](ctx context.Context, s *status, request func() (T, error)) (T, error) {
	for {
		result, err := request()
		if err == nil {
			s.failure.Store(nil)
		}
		if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
			return result, err
		}
		s.fail(err)
		select {
		case <-ctx.Done():
			return result, err
		case <-time.After(refusalRetry):
		}
	}
}
