package numa

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/clock"
)

const (
	wakeInterval  = 100 * time.Millisecond
	sweepInterval = 5 * time.Second
	// Activation skips the queue's back-off, so these stand in for it.
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 10 * time.Second
	// forgetAfter is longer than the queue ever leaves a pod untried.
	forgetAfter = 6 * time.Minute
)

// waitingRoom knows the pods that the plugin has tried and not placed. Reports
// are no event to the scheduling queue, so it falls to us to wake them.
type waitingRoom struct {
	clock clock.PassiveClock
	mu    sync.Mutex
	pods  map[types.UID]*waiter
	// queue is the same for all profiles.
	queue fwk.PodActivator
}

type waiter struct {
	pod                            *corev1.Pod
	shape                          string
	notBefore                      time.Time
	backoff                        time.Duration
	due, once, tainted, fragmented bool
}

func newWaitingRoom(clk clock.PassiveClock) *waitingRoom {
	return &waitingRoom{clock: clk, pods: map[types.UID]*waiter{}}
}

// enter is called before a pod is judged, so that no change slips in between.
func (w *waitingRoom) enter(pod *corev1.Pod, shape string, queue fwk.PodActivator) {
	w.mu.Lock()
	defer w.mu.Unlock()
	backoff := firstBackoff
	if before := w.pods[pod.UID]; before != nil {
		backoff = min(2*before.backoff, maxBackoff)
	}
	w.pods[pod.UID], w.queue = &waiter{pod: pod, shape: shape, notBefore: w.clock.Now().Add(backoff), backoff: backoff}, queue
}

// retry wakes a pod once more and then forgets it, as it may have been deleted.
func (w *waitingRoom) retry(pod *corev1.Pod, queue fwk.PodActivator) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pods[pod.UID], w.queue = &waiter{pod: pod, notBefore: w.clock.Now().Add(time.Second), backoff: time.Second, due: true, once: true}, queue
}

func (w *waitingRoom) leave(uid types.UID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.pods, uid)
}

func (w *waitingRoom) mark(uid types.UID, change func(*waiter)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if waiter := w.pods[uid]; waiter != nil {
		change(waiter)
	}
}

func (w *waitingRoom) each(visit func(*waiter)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, waiter := range w.pods {
		visit(waiter)
	}
}

func (w *waitingRoom) refusedByTaint(uid types.UID) {
	w.mark(uid, func(p *waiter) { p.tainted = true })
}

func (w *waitingRoom) taintsChanged() { w.each(func(p *waiter) { p.due = p.due || p.tainted }) }

// Fragmented counts the pods that some node has room for, but not in the right zones.
func (t *Tracker) Fragmented() (count int) {
	t.waiting.each(func(p *waiter) {
		if p.fragmented {
			count++
		}
	})
	return count
}

// Run wakes the pods that would now fit, and keeps the ledger tidy.
func (t *Tracker) Run(ctx context.Context) {
	wake, sweep := time.NewTicker(wakeInterval), time.NewTicker(sweepInterval)
	defer wake.Stop()
	defer sweep.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-wake.C:
			t.wake(klog.FromContext(ctx), false)
		case <-sweep.C:
			t.Sweep()
			t.wake(klog.FromContext(ctx), true)
		}
	}
}

func (t *Tracker) wake(log klog.Logger, tidy bool) {
	w, shapes := t.waiting, sets.New[string]()
	w.each(func(p *waiter) {
		// A pod can be tried once more just after its deletion took it out of here.
		if tidy && w.clock.Since(p.notBefore) > forgetAfter {
			delete(w.pods, p.pod.UID)
		} else {
			shapes.Insert(p.shape)
		}
	})
	if len(shapes) == 0 && !tidy {
		return
	}
	// A pod may enter while we look, so a shape is only dropped on a second look.
	reopened := t.Reopened(func(shape string) bool {
		if !shapes.Has(shape) {
			w.each(func(p *waiter) { shapes.Insert(p.shape) })
		}
		return shapes.Has(shape)
	})
	now, due := w.clock.Now(), map[string]*corev1.Pod{}
	var queue fwk.PodActivator
	w.each(func(p *waiter) {
		if p.due = p.due || slices.Contains(reopened, p.shape); p.due && !now.Before(p.notBefore) {
			p.due, due[string(p.pod.UID)], queue = false, p.pod, w.queue
			if p.once {
				delete(w.pods, p.pod.UID)
			}
		}
	})
	if len(due) > 0 {
		queue.Activate(log, due)
	}
}
