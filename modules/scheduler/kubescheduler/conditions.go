package kubescheduler

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/scheduler/gangs"
)

const (
	conditionWorkers = 4
	// With the queue's back-off, these tries take about 20 s. The pod's next attempt writes the condition in any case.
	conditionTries = 12
)

// conditionWriter says in a pod's status why it was refused, and does so outside the scheduling loop.
// kube-scheduler waits for that write, so a pod that fits would wait for those of all the pods ahead of it.
type conditionWriter struct {
	client kubernetes.Interface
	pods   corelisters.PodLister
	queue  workqueue.TypedRateLimitingInterface[podID]

	mu     sync.Mutex
	wanted map[podID]*corev1.PodCondition
}

type podID struct {
	types.NamespacedName
	uid types.UID
}

func idOf(pod *corev1.Pod) podID {
	return podID{NamespacedName: client.ObjectKeyFromObject(pod), uid: pod.UID}
}

// newConditionWriter works until the context ends.
func newConditionWriter(ctx context.Context, kube kubernetes.Interface, pods corelisters.PodLister) *conditionWriter {
	w := &conditionWriter{
		client: kube,
		pods:   pods,
		queue:  workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[podID](5*time.Millisecond, time.Minute)),
		wanted: map[podID]*corev1.PodCondition{},
	}
	context.AfterFunc(ctx, w.queue.ShutDown)
	for range conditionWorkers {
		go func() {
			for w.writeNext(ctx) {
			}
		}()
	}
	return w
}

// onFailure takes over kube-scheduler's write, unless that also changes a nomination or is for a gang: the next cycle may depend on those.
// It leaves an error to kube-scheduler too, as its cause may be that the cache is out of date.
func (w *conditionWriter) onFailure(handle scheduler.FailureHandlerFn) scheduler.FailureHandlerFn {
	return func(
		ctx context.Context, plugins framework.Framework, info *framework.QueuedPodInfo,
		status *fwk.Status, nomination *fwk.NominatingInfo, start time.Time,
	) {
		w.setWanted(idOf(info.Pod), nil)
		cached, err := w.pods.Pods(info.Pod.Namespace).Get(info.Pod.Name)
		_, inGang := gangs.KeyOf(info.Pod)
		nominates := nomination != nil && nomination.NominatedNodeName != ""
		if status.IsRejected() && err == nil && cached.Status.NominatedNodeName == "" && !nominates && !inGang {
			plugins = writingLater{Framework: plugins, writer: w}
		}
		handle(ctx, plugins, info, status, nomination, start)
	}
}

// writingLater is a profile for kube-scheduler's failure handler, which gives its write to the profile's APICacher if there is one.
type writingLater struct {
	framework.Framework
	writer *conditionWriter
}

func (p writingLater) APICacher() fwk.APICacher { return laterPatch{writer: p.writer} }

// laterPatch has the one method that the failure handler calls.
type laterPatch struct {
	fwk.APICacher
	writer *conditionWriter
}

// PatchPodStatus is given just one condition, PodScheduled.
func (p laterPatch) PatchPodStatus(pod *corev1.Pod, conditions []*corev1.PodCondition, _ *fwk.NominatingInfo) (<-chan error, error) {
	p.writer.setWanted(idOf(pod), conditions[0])
	p.writer.queue.Add(idOf(pod))
	return nil, nil
}

// setWanted takes nil to drop a write that has not been made yet.
func (w *conditionWriter) setWanted(id podID, condition *corev1.PodCondition) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if condition == nil {
		delete(w.wanted, id)
	} else {
		w.wanted[id] = condition
	}
}

func (w *conditionWriter) writeNext(ctx context.Context) (more bool) {
	id, stopped := w.queue.Get()
	if stopped {
		return false
	}
	defer w.queue.Done(id)
	w.mu.Lock()
	condition := w.wanted[id]
	w.mu.Unlock()

	if condition != nil {
		err := client.IgnoreNotFound(w.write(ctx, id, *condition))
		if err != nil && w.queue.NumRequeues(id) < conditionTries {
			w.queue.AddRateLimited(id)
			return true
		}
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot say in the pod's status why it is not scheduled", "pod", id.NamespacedName)
		}
	}
	w.queue.Forget(id)
	w.mu.Lock()
	defer w.mu.Unlock()
	// A newer condition is in the queue already.
	if w.wanted[id] == condition {
		delete(w.wanted, id)
	}
	return true
}

// write fails if the pod has changed since it was cached, so that it never marks a bound pod as unschedulable.
func (w *conditionWriter) write(ctx context.Context, id podID, condition corev1.PodCondition) error {
	pod, err := w.pods.Pods(id.Namespace).Get(id.Name)
	if err != nil {
		return err
	}
	before := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: pod.ResourceVersion},
		Status:     corev1.PodStatus{Conditions: pod.Status.Conditions},
	}
	after := before.DeepCopy()
	if pod.UID != id.uid || pod.Spec.NodeName != "" || !podutil.UpdatePodCondition(&after.Status, &condition) {
		return nil
	}
	patch, err := client.StrategicMergeFrom(before, client.MergeFromWithOptimisticLock{}).Data(after)
	if err != nil {
		return err
	}
	_, err = w.client.CoreV1().Pods(id.Namespace).Patch(ctx, id.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
