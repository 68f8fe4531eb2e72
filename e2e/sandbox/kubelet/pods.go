package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	corehelper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/noderesources"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
)

type podState struct {
	pod       *corev1.Pod
	ip        string
	rejection *machine.Rejection
	// active is true from admission until the pod's resources are freed.
	active bool
	// started is when its containers last started.
	started metav1.Time
	// stopping is when the kubelet saw that the pod is being deleted.
	stopping time.Time
	// written is the condition that was last written to the pod's status. Until it changes, a test may edit that status.
	written string
}

func (k *Kubelets) sync(ctx context.Context, n *node) error {
	if k.annotation(n, knobs.Paused) == "true" {
		return nil
	}
	if n.adopted {
		if gone, err := k.syncAdopted(ctx, n); gone || err != nil {
			return err
		}
	}
	objects, err := k.pods.ByIndex(byNode, n.name)
	if err != nil {
		return err
	}
	present := map[types.UID]*corev1.Pod{}
	for _, obj := range objects {
		present[obj.(*corev1.Pod).UID] = obj.(*corev1.Pod)
	}
	changed, err := k.applyKnobs(ctx, n)
	if err != nil {
		return err
	}
	for uid, state := range n.pods {
		pod := present[uid]
		if state.active && (pod == nil || (ending(pod) && !k.stillTerminating(ctx, n, pod))) {
			k.release(ctx, n, state)
			changed = true
		}
		if pod == nil {
			delete(n.pods, uid)
		}
	}
	// The kubelet sorts pods that arrive together by their creation time, in whole
	// seconds, and not by the order of their binds.
	pods := slices.SortedFunc(maps.Values(present), func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	for _, pod := range pods {
		if n.pods[pod.UID] == nil {
			n.pods[pod.UID] = k.admit(ctx, n, pod)
			changed = changed || n.pods[pod.UID].active
		}
	}
	if changed {
		k.queueReport(n)
	}
	for _, pod := range pods {
		podErr := k.run(ctx, n, pod)
		if !apierrors.IsNotFound(podErr) {
			err = errors.Join(err, podErr)
		}
	}
	return err
}

func ending(pod *corev1.Pod) bool {
	knob := pod.Annotations[knobs.PodState]
	return pod.DeletionTimestamp != nil || podutil.IsPodTerminal(pod) || knob == knobs.Succeeded || knob == knobs.Failed
}

// stillTerminating reports whether a deleted pod's containers have yet to exit.
func (k *Kubelets) stillTerminating(ctx context.Context, n *node, pod *corev1.Pod) bool {
	if pod.DeletionTimestamp == nil {
		return false
	}
	state := n.pods[pod.UID]
	if state.stopping.IsZero() {
		state.stopping = time.Now()
	}
	stopTime, _ := time.ParseDuration(pod.Annotations[knobs.StopTime])
	if left := stopTime - time.Since(state.stopping); left > 0 {
		k.work.AddAfter(n.name, left)
		return true
	}
	for _, runtime := range k.runtimes {
		if supervisor, ok := runtime.(Supervisor); ok && !supervisor.Terminate(ctx, pod) {
			k.work.AddAfter(n.name, supervisorPoll)
			return true
		}
	}
	return false
}

// supervised asks the supervisors for the condition of a pod that its annotations leave ready.
func (k *Kubelets) supervised(ctx context.Context, n *node, pod *corev1.Pod) podCondition {
	for _, runtime := range k.runtimes {
		supervisor, ok := runtime.(Supervisor)
		if !ok {
			continue
		}
		switch supervisor.State(ctx, pod) {
		case knobs.Crashed:
			return crashed
		case knobs.Unready:
			k.work.AddAfter(n.name, supervisorPoll)
			return unready
		}
	}
	return ready
}

func (k *Kubelets) admit(ctx context.Context, n *node, pod *corev1.Pod) *podState {
	state := &podState{pod: pod, ip: n.ip}
	if ending(pod) {
		return state
	}
	others := framework.NewNodeInfo(n.machine.Pods()...)
	others.SetNode(n.object)
	state.rejection = n.machine.Admit(ctx, pod)
	if state.rejection != nil {
		return state
	}
	k.queueHalfDoneReports(n, pod.UID)
	short := noderesources.Fits(pod, others, nil, noderesources.ResourceRequestsOptions{EnablePodLevelResources: true})
	// A kubelet overlooks the extended resources that its Node does not list.
	short = slices.DeleteFunc(short, func(r noderesources.InsufficientResource) bool {
		_, listed := n.object.Status.Allocatable[r.ResourceName]
		return corehelper.IsExtendedResourceName(r.ResourceName) && !listed
	})
	if len(short) > 0 {
		state.rejection = &machine.Rejection{Reason: "OutOf" + string(short[0].ResourceName), Message: short[0].Reason}
	} else if !pod.Spec.HostNetwork {
		ip, err := k.network.allocate()
		state.ip = ip
		if err != nil {
			state.rejection = &machine.Rejection{Reason: "NetworkNotReady", Message: err.Error()}
		}
	}
	state.active = state.rejection == nil
	if state.active {
		n.machine.Start(pod.UID)
	} else {
		n.machine.Release(pod.UID)
	}
	return state
}

func (k *Kubelets) release(ctx context.Context, n *node, state *podState) {
	k.stop(ctx, state.pod)
	n.machine.Release(state.pod.UID)
	k.network.free(state.ip)
	state.active = false
}

func (k *Kubelets) stop(ctx context.Context, pod *corev1.Pod) {
	for _, runtime := range k.runtimes {
		runtime.Stop(ctx, pod)
	}
}

// run starts or stops one pod's program and writes its status, or finishes its deletion.
func (k *Kubelets) run(ctx context.Context, n *node, pod *corev1.Pod) error {
	state := n.pods[pod.UID]
	pods := k.kube.CoreV1().Pods(pod.Namespace)
	if pod.DeletionTimestamp != nil {
		if state.active || ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0 {
			return nil
		}
		err := pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
		})
		if apierrors.IsConflict(err) {
			return nil
		}
		return err
	}
	if podutil.IsPodTerminal(pod) {
		return nil
	}
	condition := conditionOf(pod, state)
	if condition.running() {
		if state.started.IsZero() {
			state.started = metav1.Now()
		}
		for _, runtime := range k.runtimes {
			if err := runtime.Run(ctx, pod, state.ip); err != nil {
				// The error is not wrapped, or sync would take a missing Secret for a missing pod, and not try again.
				return fmt.Errorf("start pod %s: %s", pod.Name, err.Error())
			}
		}
	} else {
		k.stop(ctx, pod)
		state.started = metav1.Time{}
	}
	if condition == ready {
		condition = k.supervised(ctx, n, pod)
	}
	if state.written == string(condition) {
		return nil
	}
	if condition == rejected {
		k.recordRejection(ctx, pod, state.rejection)
	}
	patch, err := statusPatch(pod, n.ip, state, condition)
	if err != nil {
		return err
	}
	_, err = pods.Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil {
		return err
	}
	state.written = string(condition)
	return nil
}
