package kubescheduler

import (
	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/scheduler/gangs"
)

// presentedPods is the pod informer as kube-scheduler sees it: each pod goes through the gang registry first.
type presentedPods struct {
	toolscache.SharedIndexInformer
	registry *gangs.Registry
}

func (p presentedPods) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return informers.SplitReplacements{SharedIndexInformer: p.SharedIndexInformer}.AddEventHandler(p.registry.PodEvents(handler))
}

func (p presentedPods) GetIndexer() toolscache.Indexer {
	return presentedIndexer{Indexer: p.SharedIndexInformer.GetIndexer(), registry: p.registry}
}

// presentedIndexer matters because kube-scheduler reads a pod again before it puts it back in the queue.
type presentedIndexer struct {
	toolscache.Indexer
	registry *gangs.Registry
}

func (p presentedIndexer) GetByKey(key string) (any, bool, error) {
	obj, exists, err := p.Indexer.GetByKey(key)
	if !exists {
		return obj, exists, err
	}
	return p.registry.Present(obj.(*corev1.Pod)), true, err
}

// presentedGroups stands in for the informer of PodGroups, which a cluster need not serve. The registry sends the events.
type presentedGroups struct {
	toolscache.SharedIndexInformer
	registry *gangs.Registry
}

func newPresentedGroups(registry *gangs.Registry) presentedGroups {
	neverRun := toolscache.NewSharedIndexInformer(&toolscache.ListWatch{}, &schedulingv1beta1.PodGroup{}, 0, toolscache.Indexers{})
	return presentedGroups{SharedIndexInformer: neverRun, registry: registry}
}

func (p presentedGroups) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	p.registry.DeliverGroupsTo(handler)
	return alwaysSynced{}, nil
}

// alwaysSynced is a registration of which kube-scheduler asks only HasSynced.
type alwaysSynced struct {
	toolscache.ResourceEventHandlerRegistration
}

func (alwaysSynced) HasSynced() bool { return true }

// gangAwareQueue sees each event that may make a waiting pod fit.
type gangAwareQueue struct {
	queue.SchedulingQueue
	registry *gangs.Registry
}

func (q gangAwareQueue) MoveAllToActiveOrBackoffQueue(log klog.Logger, event fwk.ClusterEvent, old, current any, check queue.PreEnqueueCheck) {
	switch event {
	case framework.EventUnscheduledPodAdd:
		// This visits every waiting pod, and only the member of a gang can help one.
		if current.(*corev1.Pod).Spec.SchedulingGroup == nil {
			return
		}
	case framework.EventAssignedPodAdd, framework.EventAssignedPodUpdate:
	default:
		q.registry.RoomChanged()
	}
	q.SchedulingQueue.MoveAllToActiveOrBackoffQueue(log, event, old, current, check)
}
