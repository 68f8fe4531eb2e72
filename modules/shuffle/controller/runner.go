package controller

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/platform/panics"
)

// The delays before a failed pass is tried again.
const (
	firstRetry   = 5 * time.Millisecond
	longestRetry = 30 * time.Second
)

// passFunc makes one pass over a service, and returns when the next one is due, or 0 if none is.
// It calls releaseWorker before it waits for anything that the service's owner controls.
type passFunc func(ctx context.Context, req reconcile.Request, releaseWorker func()) (next time.Duration, err error)

// runner runs each pass in a goroutine of its own.
//
// Uniffle's pods can hang, and then every pass over their service takes seconds. If passes ran on the controller's
// workers, enough such services would delay all others, however many workers there were. So a worker stays with a
// pass only while the pass reads from Kubernetes. The runner then does for the pass what controller-runtime would:
// it runs one pass at a time for each service, remembers an event that arrives meanwhile, and retries failures.
type runner struct {
	pass    passFunc
	backoff workqueue.TypedRateLimiter[reconcile.Request]
	queue   workqueue.TypedDelayingInterface[reconcile.Request]
	passes  sync.WaitGroup

	mu      sync.Mutex
	stopped bool
	running sets.Set[reconcile.Request]
	// dirty holds the services for which an event arrived during their pass.
	dirty sets.Set[reconcile.Request]
	// unreported holds the error of each service's previous pass, until Reconcile can return it.
	unreported map[reconcile.Request]error
}

func newRunner(pass passFunc) *runner {
	return &runner{
		pass:       pass,
		backoff:    workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, longestRetry),
		running:    sets.New[reconcile.Request](),
		dirty:      sets.New[reconcile.Request](),
		unreported: map[reconcile.Request]error{},
	}
}

// useQueue is a source.Func, which is how a controller hands out its queue. It runs before the first Reconcile.
func (r *runner) useQueue(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	r.queue = queue
	return nil
}

// Reconcile starts a pass, and returns once the pass has released the worker or has ended.
// ctx is the controller's own, so it outlives this call.
func (r *runner) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	started, previousErr := r.begin(req)
	if !started {
		return reconcile.Result{}, nil
	}
	released := make(chan struct{})
	releaseWorker := sync.OnceFunc(func() { close(released) })
	go func() {
		defer releaseWorker()
		next, err := r.runPass(ctx, req, releaseWorker)
		r.end(req, next, err)
	}()
	<-released

	if previousErr != nil {
		// controller-runtime logs and counts the error. It is terminal because this pass is already the retry.
		return reconcile.Result{}, reconcile.TerminalError(previousErr)
	}
	return reconcile.Result{}, nil
}

func (r *runner) begin(req reconcile.Request) (started bool, previousErr error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return false, nil
	}
	if r.running.Has(req) {
		r.dirty.Insert(req)
		return false, nil
	}
	r.running.Insert(req)
	r.passes.Add(1)
	previousErr = r.unreported[req]
	delete(r.unreported, req)
	return true, previousErr
}

// runPass survives a panic, as controller-runtime does. The next pass starts again from what is stored.
func (r *runner) runPass(ctx context.Context, req reconcile.Request, releaseWorker func()) (next time.Duration, err error) {
	defer panics.Recover(ctx, func(cause error) { err = cause })
	return r.pass(ctx, req, releaseWorker)
}

// end schedules the service's next pass.
func (r *runner) end(req reconcile.Request, next time.Duration, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.unreported[req] = err
		next = r.backoff.When(req)
	} else {
		r.backoff.Forget(req)
	}
	switch {
	case r.dirty.Has(req):
		r.queue.Add(req)
	case next > 0:
		r.queue.AddAfter(req, next)
	}
	r.dirty.Delete(req)
	r.running.Delete(req)
	r.passes.Done()
}

// awaitPassesOnStop keeps the manager from releasing the Lease while a pass may still write.
func (r *runner) awaitPassesOnStop(ctx context.Context) error {
	<-ctx.Done()
	r.mu.Lock()
	r.stopped = true
	r.mu.Unlock()
	r.passes.Wait()
	return nil
}
