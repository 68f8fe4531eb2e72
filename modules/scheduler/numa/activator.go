package numa

import (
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
	// Activating a pod skips the scheduling queue's back-off, so these stand in for it.
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 10 * time.Second
	retryDelay   = time.Second
	// forgetAfter is longer than the queue ever leaves a pod untried.
	forgetAfter = 6 * time.Minute
)

// activator knows the pods that the plugin has tried and not placed. The scheduling
// queue does not hear of reports, so it is up to us to have such a pod tried again.
type activator struct {
	clock clock.PassiveClock

	mu   sync.Mutex
	pods map[types.UID]*pendingPod
	// queue is the same for all profiles.
	queue fwk.PodActivator
}

type pendingPod struct {
	pod   *corev1.Pod
	shape string
	// due says that the pod may fit now. It is activated once notBefore has passed.
	due       bool
	notBefore time.Time
	backoff   time.Duration
	// once says to forget the pod when it has been activated.
	once       bool
	firstTried time.Time
	// These say why nodes refused the pod in its last attempt.
	tainted, awaitsCNR, oversized bool
	fragmentedOn                  string
}

func newActivator(clk clock.PassiveClock) *activator {
	return &activator{clock: clk, pods: map[types.UID]*pendingPod{}}
}

// add is called before the pod is tried on any node, so that no change can be missed in between.
func (a *activator) add(pod *corev1.Pod, shape string, queue fwk.PodActivator) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := a.clock.Now()
	pending := &pendingPod{pod: pod, shape: shape, backoff: firstBackoff, firstTried: now}
	if earlier := a.pods[pod.UID]; earlier != nil {
		pending.backoff = min(2*earlier.backoff, maxBackoff)
		pending.firstTried = earlier.firstTried
	}
	pending.notBefore = now.Add(pending.backoff)
	a.queue = queue
	a.pods[pod.UID] = pending
}

// retryOnce activates a pod whose bind has failed, and then forgets it, as it may have been deleted.
func (a *activator) retryOnce(pod *corev1.Pod, queue fwk.PodActivator) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queue = queue
	a.pods[pod.UID] = &pendingPod{
		pod:        pod,
		due:        true,
		notBefore:  a.clock.Now().Add(retryDelay),
		backoff:    retryDelay,
		once:       true,
		firstTried: a.clock.Now(),
	}
}

func (a *activator) remove(uid types.UID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.pods, uid)
}

// mark changes the entry of a pod, if there is one.
func (a *activator) mark(uid types.UID, change func(*pendingPod)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if p := a.pods[uid]; p != nil {
		change(p)
	}
}

func (a *activator) markTainted(uid types.UID) { a.mark(uid, func(p *pendingPod) { p.tainted = true }) }

func (a *activator) markAwaitsCNR(uid types.UID) {
	a.mark(uid, func(p *pendingPod) { p.awaitsCNR = true })
}

func (a *activator) markOversized(uid types.UID) {
	a.mark(uid, func(p *pendingPod) { p.oversized = true })
}

func (a *activator) markFragmented(uid types.UID, node string) {
	a.mark(uid, func(p *pendingPod) { p.fragmentedOn = node })
}

// each calls visit with a.mu locked.
func (a *activator) each(visit func(*pendingPod)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, p := range a.pods {
		visit(p)
	}
}

func (a *activator) taintsChanged() {
	a.each(func(p *pendingPod) {
		if p.tainted {
			p.due = true
		}
	})
}

func (a *activator) cnrChanged() {
	a.each(func(p *pendingPod) {
		if p.awaitsCNR {
			p.due = true
		}
	})
}

func (a *activator) isEmpty() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.pods) == 0
}

func (a *activator) shapes() sets.Set[string] {
	shapes := sets.New[string]()
	a.each(func(p *pendingPod) { shapes.Insert(p.shape) })
	return shapes
}

// forgetStale drops pods that the queue no longer tries. A pod can be tried, and so added, just after its deletion.
func (a *activator) forgetStale() {
	a.each(func(p *pendingPod) {
		if a.clock.Since(p.notBefore) > forgetAfter {
			delete(a.pods, p.pod.UID)
		}
	})
}

// activateDue marks the pods of the given shapes as due, and activates the due pods whose back-off is over.
func (a *activator) activateDue(log klog.Logger, fittingShapes sets.Set[string]) {
	now := a.clock.Now()
	ready := map[string]*corev1.Pod{}
	var queue fwk.PodActivator
	a.each(func(p *pendingPod) {
		if fittingShapes.Has(p.shape) {
			p.due = true
		}
		if !p.due || now.Before(p.notBefore) {
			return
		}
		p.due = false
		ready[string(p.pod.UID)] = p.pod
		queue = a.queue
		if p.once {
			delete(a.pods, p.pod.UID)
		}
	})
	if len(ready) > 0 {
		queue.Activate(log, ready)
	}
}
