package controller

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/platform/panics"
)

const (
	// workerPatience is how long a worker waits for one reconcile.
	workerPatience = 100 * time.Millisecond
	// These bound the delay before a reconcile that failed in the background is tried again.
	firstRetry   = 100 * time.Millisecond
	longestRetry = 30 * time.Second
)

// backgroundReconciler keeps slow clusters from occupying the controller's workers.
//
// A tenant can make the reconcile of its clusters hang, with a dashboard that does not answer or with a slow
// admission webhook in its namespace. Enough such clusters would fill any fixed number of workers. So each reconcile
// runs in a goroutine, and a worker waits for it only briefly. After that it goes on in the background, and
// requeues its cluster itself. A cluster still has at most one reconcile at a time.
type backgroundReconciler struct {
	reconciler reconcile.Reconciler
	clock      clock.Clock
	backoff    workqueue.TypedRateLimiter[reconcile.Request]
	queue      workqueue.TypedDelayingInterface[reconcile.Request]

	mu sync.Mutex
	// running holds the clusters whose reconcile is in the background.
	running sets.Set[reconcile.Request]
	// changed holds the running clusters that must be reconciled once more, because they were queued meanwhile.
	changed sets.Set[reconcile.Request]
	// slow holds the clusters whose last reconcile was slow. A worker does not wait for those at all.
	slow sets.Set[reconcile.Request]
	// failed holds errors from the background, until a worker hands them to the controller to log and count.
	failed map[reconcile.Request]error
}

type outcome struct {
	result reconcile.Result
	err    error
}

func newBackgroundReconciler(reconciler reconcile.Reconciler, clk clock.Clock) *backgroundReconciler {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, longestRetry)
	return &backgroundReconciler{
		reconciler: reconciler,
		clock:      clk,
		backoff:    backoff,
		running:    sets.New[reconcile.Request](),
		changed:    sets.New[reconcile.Request](),
		slow:       sets.New[reconcile.Request](),
		failed:     map[reconcile.Request]error{},
	}
}

// Start implements source.Source, which is how a controller hands out its queue. It is called before any Reconcile.
func (b *backgroundReconciler) Start(
	_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request],
) error {
	b.queue = queue
	return nil
}

// String names the source in the controller's log.
func (*backgroundReconciler) String() string { return "background reconciles" }

// Reconcile implements reconcile.Reconciler.
func (b *backgroundReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if b.markChangedIfRunning(req) {
		return reconcile.Result{}, nil
	}
	// The controller queues the cluster again after an error, so the retry follows.
	if err := b.takeFailure(req); err != nil {
		return reconcile.Result{}, err
	}

	started := b.clock.Now()
	done := make(chan outcome, 1)
	go b.run(ctx, req, done)
	if !b.wasSlow(req) {
		patience := b.clock.NewTimer(workerPatience)
		defer patience.Stop()
		select {
		case finished := <-done:
			return finished.result, finished.err
		case <-patience.C():
		}
	}
	b.markRunning(req)
	go func() {
		finished := <-done
		b.finish(req, finished, b.clock.Since(started))
	}()
	return reconcile.Result{}, nil
}

func (b *backgroundReconciler) run(ctx context.Context, req reconcile.Request, done chan<- outcome) {
	// controller-runtime recovers only from panics in its own workers.
	defer panics.Recover(ctx, func(err error) { done <- outcome{err: err} })
	result, err := b.reconciler.Reconcile(ctx, req)
	done <- outcome{result: result, err: err}
}

// finish does for a background reconcile what the controller does for one that it has waited for.
func (b *backgroundReconciler) finish(req reconcile.Request, finished outcome, took time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running.Delete(req)
	if took >= workerPatience {
		b.slow.Insert(req)
	} else {
		b.slow.Delete(req)
	}

	if finished.err != nil {
		b.failed[req] = finished.err
		b.queue.AddAfter(req, b.backoff.When(req))
	} else {
		b.backoff.Forget(req)
		if delay := finished.result.RequeueAfter; delay > 0 {
			b.queue.AddAfter(req, delay)
		}
	}
	if b.changed.Has(req) {
		b.changed.Delete(req)
		b.queue.Add(req)
	}
}

func (b *backgroundReconciler) markChangedIfRunning(req reconcile.Request) (running bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.running.Has(req) {
		return false
	}
	b.changed.Insert(req)
	return true
}

func (b *backgroundReconciler) markRunning(req reconcile.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running.Insert(req)
}

func (b *backgroundReconciler) takeFailure(req reconcile.Request) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	err := b.failed[req]
	delete(b.failed, req)
	return err
}

func (b *backgroundReconciler) wasSlow(req reconcile.Request) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.slow.Has(req)
}
