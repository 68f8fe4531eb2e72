package command

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/uuid"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/scheduler/gangs"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// Most pods of a cluster matter to a question only through their requests. They are the background,
// and are summed into one pod for each node as they are read, which saves most of a command's memory.

// focus says which pods a question needs one by one, although they could be background.
type focus struct {
	// subjects will be placed. They are kept, and so are the pods that their rules select.
	subjects []*corev1.Pod
	// largest is how many of the largest movable pods to keep as well, in equal numbers from each node.
	largest int
	// drained has nodes whose pods have been read already. Any subjects among those pods are left out.
	drained []module.Node
}

// background sorts a cluster's pods into those that are kept and those that are summed.
type background struct {
	keepAll   bool
	subjects  map[string]bool
	selectors []labels.Selector
	perNode   int

	kept  []*corev1.Pod
	nodes map[string]*nodeBackground
	// requests is by a spec's first container, which trimmed pods share only if their specs are equal.
	requests map[*corev1.Container]corev1.ResourceList
}

type nodeBackground struct {
	// largest is in falling order of size.
	largest  []sizedPod
	count    int64
	requests corev1.ResourceList
}

type sizedPod struct {
	pod      *corev1.Pod
	requests corev1.ResourceList
}

func newBackground(f focus, nodes int) *background {
	b := &background{subjects: map[string]bool{}, nodes: map[string]*nodeBackground{}}
	if f.largest > 0 {
		b.perNode = max(1, f.largest/max(1, nodes))
	}
	for _, pod := range f.subjects {
		b.subjects[module.NameOf(pod)] = true
		b.selectors = append(b.selectors, requiredSelectors(pod)...)
		// The rules of the other members are not known yet.
		_, inGang := gangs.KeyOf(pod)
		b.keepAll = b.keepAll || inGang
	}
	// A sum has no labels, so a selector such as "app notin (a)" would take it for a pod.
	b.keepAll = b.keepAll || slices.ContainsFunc(b.selectors, func(s labels.Selector) bool { return s.Matches(labels.Set{}) })
	return b
}

// requiredSelectors has the selectors by which other pods can keep this one off a node.
func requiredSelectors(pod *corev1.Pod) (selectors []labels.Selector) {
	add := func(written *metav1.LabelSelector) {
		if selector, err := metav1.LabelSelectorAsSelector(written); err == nil {
			selectors = append(selectors, selector)
		}
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
			add(constraint.LabelSelector)
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil {
		for _, rules := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
			for _, term := range cmp.Or(rules, &corev1.PodAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution {
				add(term.LabelSelector)
			}
		}
	}
	return selectors
}

// onlyRequests says that a pod affects the others' places through nothing but its requests.
func onlyRequests(pod *corev1.Pod) bool {
	spec := &pod.Spec
	hasHostPort := slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
	})
	repels := spec.Affinity != nil && spec.Affinity.PodAntiAffinity != nil
	_, inGang := gangs.KeyOf(pod)
	hasZones := kubelet.DemandOf(pod) != nil || kubelet.BindsZones(pod) || !kubelet.IsSharedCores(pod)
	resizing := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodResizePending || c.Type == corev1.PodResizeInProgress
	})
	hasClaims := len(spec.Volumes) > 0 || len(spec.ResourceClaims) > 0
	return spec.NodeName != "" && !hasClaims && !hasHostPort && !repels && !inGang && !hasZones && !resizing
}

func (b *background) add(pod *corev1.Pod) {
	selected := slices.ContainsFunc(b.selectors, func(s labels.Selector) bool { return s.Matches(labels.Set(pod.Labels)) })
	if b.keepAll || selected || b.subjects[module.NameOf(pod)] || !onlyRequests(pod) {
		b.kept = append(b.kept, pod)
		return
	}
	n := b.nodes[pod.Spec.NodeName]
	if n == nil {
		n = &nodeBackground{requests: corev1.ResourceList{}}
		b.nodes[pod.Spec.NodeName] = n
	}
	requests := b.requestsOf(pod)
	rank := slices.IndexFunc(n.largest, func(other sizedPod) bool {
		return cmp.Or(requests.Cpu().Cmp(*other.requests.Cpu()), requests.Memory().Cmp(*other.requests.Memory())) > 0
	})
	if rank < 0 {
		rank = len(n.largest)
	}
	if rank >= b.perNode || !module.Movable(pod) {
		n.sum(requests)
		return
	}
	n.largest = slices.Insert(n.largest, rank, sizedPod{pod: pod, requests: requests})
	if len(n.largest) > b.perNode {
		n.sum(n.largest[b.perNode].requests)
		n.largest = slices.Delete(n.largest, b.perNode, b.perNode+1)
	}
}

// requestsOf returns a list that may be shared.
func (b *background) requestsOf(pod *corev1.Pod) corev1.ResourceList {
	const maxSpecs = 1024
	if b.requests == nil || len(b.requests) > maxSpecs {
		b.requests = map[*corev1.Container]corev1.ResourceList{}
	}
	spec := &pod.Spec.Containers[0]
	if b.requests[spec] == nil {
		b.requests[spec] = resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	}
	return b.requests[spec]
}

func (n *nodeBackground) sum(requests corev1.ResourceList) {
	n.count++
	for name, amount := range requests {
		total := n.requests[name]
		total.Add(amount)
		n.requests[name] = total
	}
}

// finish returns the pods that were kept, and the sums. A sum counts as one pod, so the others come off its node's limit.
func (b *background) finish(nodes []*corev1.Node) (kept, sums []*corev1.Pod) {
	kept = b.kept
	for _, node := range nodes {
		n := b.nodes[node.Name]
		if n == nil {
			continue
		}
		for _, large := range n.largest {
			kept = append(kept, large.pod)
		}
		if n.count == 0 {
			continue
		}
		sums = append(sums, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "background", UID: uuid.NewUUID()},
			Spec: corev1.PodSpec{
				NodeName:   node.Name,
				Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: n.requests}}},
			},
		})
		if limit, limited := node.Status.Allocatable[corev1.ResourcePods]; limited {
			node.Status.Allocatable[corev1.ResourcePods] = *resource.NewQuantity(limit.Value()-n.count+1, resource.DecimalSI)
		}
	}
	return kept, sums
}
