package compose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/keelson-io/keelson/modules/scheduler/numa/facts"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/reporter/checkpoint"
)

// holder is a pod that has some of the node's resources.
type holder struct {
	uid types.UID
	// name is empty, and pod is nil, if the API does not show the pod.
	name   types.NamespacedName
	pod    *corev1.Pod
	grants map[string]*checkpoint.Grant
}

func newHolder(pod *corev1.Pod, grants checkpoint.Grants) holder {
	uid := kubelet.UIDOf(pod)
	return holder{uid: uid, name: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, pod: pod, grants: grants[uid]}
}

func (h holder) isPlainInit(container string) bool {
	return h.pod != nil && slices.ContainsFunc(h.pod.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == container && !podutil.IsRestartableInitContainer(&c)
	})
}

func (h holder) appsHaveGrants() bool {
	for container := range h.grants {
		if !h.isPlainInit(container) {
			return true
		}
	}
	return false
}

// holders returns the pods whose grants still count, in order of UID. Those that the API does not show come last.
//
// The checkpoints know pods by UID and keep them for a while after they have gone. The pod-resources
// service knows them by name, lists them just before their admission, and lists none while the kubelet
// starts. So a pod has gone only if the API says that it has finished, or if neither of the two has it.
func (o Observation) holders(stock *stock, useCheckpoints bool) ([]holder, error) {
	if !useCheckpoints {
		o.Checkpoints = nil
	}
	known, strangers := o.splitListed()
	if len(strangers) > 0 && !o.Overdue {
		return nil, fmt.Errorf("%w: it lists pod %s, which the API does not show", ErrUnsettled, nameOf(strangers[0]))
	}
	grants := grantsInList(known, strangers)
	if useCheckpoints {
		grants = o.Checkpoints.Grants
	}
	var pods []holder
	unclaimed := maps.Clone(grants)
	for _, pod := range o.Pods {
		h := newHolder(pod, grants)
		delete(unclaimed, h.uid)
		listed := known[h.uid] != nil
		switch {
		case podutil.IsPodTerminal(pod):
		case listed && !o.admitted(h, stock, useCheckpoints):
			return nil, fmt.Errorf("%w: it is admitting pod %s", ErrUnsettled, h.name)
		case !listed && !useCheckpoints && pod.Status.StartTime != nil && pod.DeletionTimestamp == nil:
			// Without the checkpoints, a kubelet that has just started would look empty.
			return nil, fmt.Errorf("%w: it does not list pod %s", ErrUnsettled, h.name)
		case len(h.grants) > 0:
			pods = append(pods, h)
		}
	}
	slices.SortFunc(pods, func(a, b holder) int { return cmp.Compare(a.uid, b.uid) })
	if len(strangers) > 0 {
		for _, uid := range slices.Sorted(maps.Keys(unclaimed)) {
			pods = append(pods, holder{uid: uid, grants: maybeOf(strangers, unclaimed[uid])})
		}
	}
	return pods, nil
}

// admitted reports whether the kubelet has finished with a pod: it has said so, or has granted all that the pod asks for.
func (o Observation) admitted(h holder, stock *stock, initContainersShown bool) bool {
	demand := kubelet.DemandOf(h.pod)
	if demand == nil || h.pod.Status.StartTime != nil {
		return true
	}
	for i, c := range slices.Concat(h.pod.Spec.InitContainers, h.pod.Spec.Containers) {
		plainInit := h.isPlainInit(c.Name)
		if plainInit && !initContainersShown {
			continue
		}
		grant := cmp.Or(h.grants[c.Name], &checkpoint.Grant{})
		for name := range demand.Resources(i) {
			var missing bool
			switch kubelet.KindOf(name) {
			case kubelet.CPU:
				missing = o.Config.CPUManagerPolicy == facts.StaticCPUs && grant.CPUs.IsEmpty()
			case kubelet.Memory:
				// An init container's memory may have been freed again already.
				missing = o.Config.MemoryManagerPolicy == facts.StaticMemory && !plainInit && len(grant.Memory) == 0
			default:
				missing = stock.offers(name) && len(grant.Devices[name]) == 0
			}
			if missing {
				return false
			}
		}
	}
	return true
}
