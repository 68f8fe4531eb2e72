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
	// reserved has the node of each pod whose bind has not shown in the API yet.
	reserved map[types.UID]string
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
	return &waitingRoom{clock: clk, pods: map[types.UID]*waiter{}, reserved: map[types.UID]string{}}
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

// leave notes the node that the pod is reserved on, if any, and returns the one noted before.
func (w *waitingRoom) leave(uid types.UID, reserved string) (before string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.pods, uid)
	before = w.reserved[uid]
	if w.reserved[uid] = reserved; reserved == "" {
		delete(w.reserved, uid)
	}
	return before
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

// SetPod notes any pod that has not finished.
func (t *Tracker) SetPod(pod *corev1.Pod) {
	if pod.Spec.NodeName != "" {
		t.Ledger.SetPod(pod)
		// Someone else may have bound it elsewhere.
		if node := t.waiting.leave(pod.UID, ""); node != "" {
			t.Unreserve(node, pod.UID)
		}
	}
}

// RemovePod notes that a pod has finished or is deleted. If suspect is true, the
// caller must find out whether it was rejected, and call Resolve.
func (t *Tracker) RemovePod(pod *corev1.Pod) (suspect bool) {
	// After a gap in the watch, the last that we saw of a pod may predate its bind.
	if node := t.waiting.leave(pod.UID, ""); node != "" {
		t.Unreserve(node, pod.UID)
	}
	return pod.Spec.NodeName != "" && t.Ledger.RemovePod(pod)
}

// withdraw ends a reservation. A bind whose answer was lost may have landed, and a
// watch that lags would not say so before the zone had gone to another pod.
func (t *Tracker) withdraw(pod *corev1.Pod, node string) {
	t.waiting.leave(pod.UID, "")
	if t.Locate == nil {
		t.Unreserve(node, pod.UID)
	} else if t.Doubt(node, pod.UID) {
		go func() {
			defer t.Resolve(node, false)
			if t.Locate(pod) == node {
				t.waiting.leave(pod.UID, node)
			} else {
				t.Unreserve(node, pod.UID)
			}
		}()
	}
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
