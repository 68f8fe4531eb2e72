package gangs

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	pluginsv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
)

// DeliverGroupsTo sets kube-scheduler's handler for PodGroups. Call it before any PodGroup is set.
func (r *Registry) DeliverGroupsTo(handler toolscache.ResourceEventHandler) {
	r.delivery.Lock()
	defer r.delivery.Unlock()
	r.groupEvents = handler
}

// SetNative notes one of Kubernetes' own PodGroups.
func (r *Registry) SetNative(group *schedulingv1beta1.PodGroup) {
	r.updateGroup(group.Namespace, group.Name, func(g *gang) { g.native = group })
}

// RemoveNative notes that one is gone.
func (r *Registry) RemoveNative(group *schedulingv1beta1.PodGroup) {
	r.updateGroup(group.Namespace, group.Name, func(g *gang) { g.native = nil })
}

// SetPlugins notes a PodGroup of scheduler-plugins.
func (r *Registry) SetPlugins(group *pluginsv1alpha1.PodGroup) {
	r.updateGroup(group.Namespace, pluginsPrefix+group.Name, func(g *gang) { g.plugins = group })
}

// RemovePlugins notes that one is gone.
func (r *Registry) RemovePlugins(group *pluginsv1alpha1.PodGroup) {
	r.updateGroup(group.Namespace, pluginsPrefix+group.Name, func(g *gang) { g.plugins = nil })
}

func (r *Registry) updateGroup(namespace, name string, change func(*gang)) {
	r.delivery.Lock()
	defer r.delivery.Unlock()
	r.update(Key{Namespace: namespace, Name: name}, change)
}

// unsupportedField names an alpha field that the PodGroup sets. kube-scheduler would ignore it, as its feature is off here.
func unsupportedField(group *schedulingv1beta1.PodGroup) string {
	switch {
	case group.Spec.ParentCompositePodGroupName != nil:
		return "spec.parentCompositePodGroupName"
	case group.Spec.SchedulingConstraints != nil:
		return "spec.schedulingConstraints"
	case len(group.Spec.ResourceClaims) > 0:
		return "spec.resourceClaims"
	default:
		return ""
	}
}

// groupToPresent returns g.presented itself if nothing has changed. The caller holds r.mu.
func (r *Registry) groupToPresent(g *gang) *schedulingv1beta1.PodGroup {
	if g.native != nil && unsupportedField(g.native) == "" {
		return g.native
	}
	if g.plugins == nil {
		return nil
	}
	spec := schedulingv1beta1.PodGroupSpec{Priority: new(g.priority)}
	spec.SchedulingPolicy.Gang = &schedulingv1beta1.GangSchedulingPolicy{MinCount: max(1, g.plugins.Spec.MinMember)}
	if len(g.bound) <= g.minCount() {
		// The gang has no member to spare, so preemption must take all of it or nothing.
		spec.DisruptionMode = &schedulingv1beta1.DisruptionMode{All: &schedulingv1beta1.AllDisruptionMode{}}
	}
	if g.presented != nil && equality.Semantic.DeepEqual(g.presented.Spec, spec) {
		return g.presented
	}
	r.version++
	return &schedulingv1beta1.PodGroup{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:         g.key.Namespace,
			Name:              g.key.Name,
			UID:               g.plugins.UID,
			CreationTimestamp: g.plugins.CreationTimestamp,
			ResourceVersion:   strconv.Itoa(r.version),
		},
		Spec: spec,
		// kube-scheduler never writes to a PodGroup that has this condition, and there is no such object to write to.
		Status: schedulingv1beta1.PodGroupStatus{Conditions: []metav1.Condition{{
			Type:   schedulingv1beta1.PodGroupInitiallyScheduled,
			Status: metav1.ConditionTrue,
			Reason: "Scheduled",
		}}},
	}
}

// Present returns the pod as kube-scheduler must see it. The result shares its data with the pod, and can be presented again.
func (r *Registry) Present(pod *corev1.Pod) *corev1.Pod {
	key, isMember := r.membership(pod)
	if !isMember && pod.Spec.SchedulingGroup != nil && pod.DeletionTimestamp != nil {
		leaving := *pod
		leaving.Spec.SchedulingGroup = nil
		return &leaving
	}
	if !isMember || !key.OfPlugins() {
		return pod
	}
	member := *pod
	member.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &key.Name}

	// kube-scheduler refuses a gang whose members differ in these two. scheduler-plugins allows that.
	r.mu.RLock()
	defer r.mu.RUnlock()
	if g := r.gangs[key]; g != nil && len(g.members) > 0 {
		member.Spec.Priority = new(g.priority)
		if g.neverPreempts {
			member.Spec.PreemptionPolicy = new(corev1.PreemptNever)
		}
	}
	return &member
}

// PodEvents returns a handler that follows the pods, and passes each event on to kube-scheduler's handler.
func (r *Registry) PodEvents(next toolscache.ResourceEventHandler) toolscache.ResourceEventHandler {
	return podEvents{Registry: r, next: next}
}

type podEvents struct {
	*Registry
	next toolscache.ResourceEventHandler
}

func (e podEvents) OnAdd(obj any, inInitialList bool) {
	pod := obj.(*corev1.Pod)
	e.delivery.Lock()
	defer e.delivery.Unlock()
	e.join(pod)
	e.next.OnAdd(e.Present(pod), inInitialList)
}

func (e podEvents) OnUpdate(oldObj, newObj any) {
	old, pod := oldObj.(*corev1.Pod), newObj.(*corev1.Pod)
	e.delivery.Lock()
	defer e.delivery.Unlock()
	oldKey, wasMember := e.membership(old)
	key, isMember := e.membership(pod)
	changesGang := wasMember != isMember || (isMember && oldKey != key)
	if changesGang {
		e.leave(old)
	}
	e.join(pod)
	// kube-scheduler's queue takes a pod's group to be fixed, but a label can change.
	if changesGang && old.Spec.NodeName == "" {
		e.next.OnDelete(e.Present(old))
		e.next.OnAdd(e.Present(pod), false)
		return
	}
	e.next.OnUpdate(e.Present(old), e.Present(pod))
}

func (e podEvents) OnDelete(obj any) {
	e.delivery.Lock()
	defer e.delivery.Unlock()
	tombstone, missed := obj.(toolscache.DeletedFinalStateUnknown)
	if missed {
		obj = tombstone.Obj
	}
	pod, known := obj.(*corev1.Pod)
	if !known {
		return
	}
	e.leave(pod)
	if missed {
		tombstone.Obj = e.Present(pod)
		e.next.OnDelete(tombstone)
		return
	}
	e.next.OnDelete(e.Present(pod))
}

func (e podEvents) join(pod *corev1.Pod) {
	key, isMember := e.membership(pod)
	if !isMember {
		return
	}
	var outdated []*corev1.Pod
	e.update(key, func(g *gang) {
		priority, neverPreempts := g.priority, g.neverPreempts
		g.setMember(pod, e.clock.Now())
		if key.OfPlugins() && (priority != g.priority || neverPreempts != g.neverPreempts) {
			for uid := range g.bound.Clone().Delete(pod.UID) {
				outdated = append(outdated, g.members[uid])
			}
		}
	})
	// The members in the queue need no event, as each is presented again when its gang is tried.
	for _, member := range outdated {
		presented := e.Present(member)
		e.next.OnUpdate(presented, presented)
	}
}

func (e podEvents) leave(pod *corev1.Pod) {
	// The last state of a deleted pod may be the first that has a deletionTimestamp.
	key, named := KeyOf(pod)
	if named {
		e.update(key, func(g *gang) { g.removeMember(pod.UID) })
	}
}
