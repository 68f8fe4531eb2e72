package numa

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
)

// Run wakes the pods that would now fit, and drops what is no longer needed. It returns when the context ends.
func (t *Tracker) Run(ctx context.Context) {
	log := klog.FromContext(ctx)
	wake := time.NewTicker(wakeInterval)
	defer wake.Stop()
	cleanUp := time.NewTicker(sweepInterval)
	defer cleanUp.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-wake.C:
			t.wake(log)
		case <-cleanUp.C:
			t.cleanUp()
		}
	}
}

func (t *Tracker) cleanUp() {
	t.Sweep()
	t.activator.forgetStale()
	waiting := t.activator.shapes()
	t.ForgetShapes(func(shape string) bool {
		// A pod may have been added since the shapes were listed, so look again before a shape is dropped.
		if !waiting.Has(shape) {
			t.activator.each(func(p *pendingPod) { waiting.Insert(p.shape) })
		}
		return waiting.Has(shape)
	})
}

// wake activates the pods that some node would now take.
func (t *Tracker) wake(log klog.Logger) {
	// With no pod waiting, it is not worth visiting every node.
	if !t.activator.isEmpty() {
		t.activator.activateDue(log, sets.New(t.NewlyFittingShapes()...))
	}
}
