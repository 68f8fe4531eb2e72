package informers

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Handler adapts typed callbacks to an informer. set sees additions and updates.
// A panic in a callback ends the process, since the event would otherwise be lost.
func Handler[T client.Object](set, remove func(T)) toolscache.ResourceEventHandler {
	return splitter{toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { set(obj.(T)) },
		UpdateFunc: func(_, current any) { set(current.(T)) },
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			if last, ok := obj.(T); ok {
				remove(last)
			}
		},
	}}
}

// splitter reports a replaced object as a deletion and an addition. After a gap in its
// watch, an informer compares objects by name, and reports a replacement as an update.
type splitter struct {
	toolscache.ResourceEventHandler
}

func (s splitter) OnUpdate(old, current any) {
	if old.(metav1.Object).GetUID() == current.(metav1.Object).GetUID() {
		s.ResourceEventHandler.OnUpdate(old, current)
		return
	}
	s.OnDelete(old)
	s.OnAdd(current, false)
}

// SplitReplacements reports replaced objects in that way to every handler of an informer.
// kube-scheduler ends the process if it hears of a replaced pod as an update.
type SplitReplacements struct{ toolscache.SharedIndexInformer }

// AddEventHandler implements toolscache.SharedInformer.
func (s SplitReplacements) AddEventHandler(h toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return s.SharedIndexInformer.AddEventHandler(splitter{h})
}

// AddEventHandlerWithResyncPeriod implements toolscache.SharedInformer.
func (s SplitReplacements) AddEventHandlerWithResyncPeriod(h toolscache.ResourceEventHandler, resync time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return s.SharedIndexInformer.AddEventHandlerWithResyncPeriod(splitter{h}, resync)
}

// AddEventHandlerWithOptions implements toolscache.SharedInformer.
func (s SplitReplacements) AddEventHandlerWithOptions(h toolscache.ResourceEventHandler, options toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	return s.SharedIndexInformer.AddEventHandlerWithOptions(splitter{h}, options)
}
