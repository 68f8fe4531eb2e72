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
	"k8s.io/utils/ptr"
)

const (
	// refusalRetry is how soon a refused request is sent again. client-go would come to wait for up to a minute.
	refusalRetry = 2 * time.Second
	// busyLimit is how long the API server may answer 429 before that counts as a problem. It gives
	// that answer for as long as it cannot load a kind itself, as when a conversion webhook is down.
	busyLimit = 20 * time.Second
	// loadLimit is how long an informer may take to sync before that counts as a problem.
	loadLimit = 2 * time.Minute
)

// status says whether one informer is up to date. A failure lasts until the informer has listed all objects again.
//
// A broken connection is no failure: it is not particular to one kind, and a leader that cannot reach the API server loses the Lease.
type status struct {
	kind      string
	created   time.Time
	hasSynced func() bool

	synced  atomic.Bool
	failure atomic.Pointer[error]

	// These two belong to the informer, which makes one request at a time.
	busySince time.Time
	// listed is true if a list has worked since the last failure.
	listed bool
}

// isSynced remembers the answer, since the scheduler asks for every pod and hasSynced takes locks.
func (s *status) isSynced() bool {
	if !s.synced.Load() && s.hasSynced() {
		s.synced.Store(true)
	}
	return s.synced.Load()
}

// problem returns why the informer cannot be trusted, or nil.
func (s *status) problem() error {
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	if !s.isSynced() && time.Since(s.created) > loadLimit {
		return fmt.Errorf("the %s objects have not loaded within %s", s.kind, loadLimit)
	}
	return nil
}

// loading is true while the informer has neither synced nor failed.
func (s *status) loading() bool { return !s.isSynced() && s.problem() == nil }

func (s *status) fail(cause error) {
	// Only the text is kept. A reader must not take the informer's NotFound for that of its own object.
	failure := fmt.Errorf("cannot watch %s objects: %s", s.kind, cause.Error())
	s.failure.Store(&failure)
	s.listed = false
}

// observe records how each request of the informer ends.
func (s *status) observe(source toolscache.ListerWatcherWithContext) *toolscache.ListWatch {
	return &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := untilAllowed(ctx, s, func() (runtime.Object, error) { return source.ListWithContext(ctx, options) })
			// After such an error in a watch the informer lists, so it is enough to look for them here.
			if apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) {
				s.fail(err)
			}
			s.listed = err == nil
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			stream, err := untilAllowed(ctx, s, func() (watch.Interface, error) { return source.WatchWithContext(ctx, options) })
			if err != nil || s.failure.Load() == nil {
				return stream, err
			}
			return s.recoverWith(stream, options)
		},
	}
}

// recoverWith is given the first watch that works after a failure.
func (s *status) recoverWith(stream watch.Interface, options metav1.ListOptions) (watch.Interface, error) {
	switch {
	case ptr.Deref(options.SendInitialEvents, false):
		// This watch starts with all objects, and then marks their end.
		return watch.Filter(stream, func(event watch.Event) (watch.Event, bool) {
			if endsInitialEvents(event) {
				s.failure.Store(nil)
			}
			return event, true
		}), nil
	case s.listed:
		// The informer has stored the list, and now watches from there.
		s.failure.Store(nil)
		return stream, nil
	default:
		// A watch that resumes does not say when it has caught up. This error makes the informer list again.
		stream.Stop()
		return nil, apierrors.NewResourceExpired("the watch has been failing")
	}
}

func endsInitialEvents(event watch.Event) bool {
	obj, isObject := event.Object.(metav1.Object)
	return event.Type == watch.Bookmark && isObject && obj.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true"
}

// untilAllowed repeats a request for as long as keelson lacks the permission, or the cluster lacks the API.
func untilAllowed[T any](ctx context.Context, s *status, request func() (T, error)) (T, error) {
	for {
		sent := time.Now()
		result, err := request()
		s.noteBusy(sent, err)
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

func (s *status) noteBusy(sent time.Time, err error) {
	if !apierrors.IsTooManyRequests(err) {
		s.busySince = time.Time{}
		return
	}
	if s.busySince.IsZero() {
		s.busySince = sent
	}
	if time.Since(s.busySince) >= busyLimit {
		s.fail(err)
	}
}
