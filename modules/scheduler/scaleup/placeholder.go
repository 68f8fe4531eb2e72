// Package scaleup gets a node autoscaler to add a node for a pod that waits only because NUMA zones are fragmented.
//
// Autoscalers look at a node's totals, and so think that such a pod fits. They are shown a placeholder: a pod of
// the same size that can run only on a node with no workload. No scheduler ever binds it, so it takes no room.
package scaleup

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	extensionsv1beta1 "k8s.io/api/extensions/v1beta1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	corehelper "k8s.io/kubernetes/pkg/apis/core/v1/helper"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

const (
	// PlaceholderLabel is on each placeholder. Its value is the UID of the pod that it stands for.
	PlaceholderLabel = "keelson.io/placeholder-for"
	// podAnnotation has that pod's namespace and name.
	podAnnotation = "keelson.io/pod"
	// noScheduler is a schedulerName that nothing answers to.
	noScheduler = "keelson-placeholder"
	// daemonSetLabel is on every pod of a DaemonSet.
	daemonSetLabel = extensionsv1beta1.DaemonSetTemplateGenerationKey
)

// wouldHelp is false for a pod that a new node of its own would not start.
func wouldHelp(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	tiedToItsNode := pod.Spec.NodeSelector[corev1.LabelHostname] != "" || (owner != nil && owner.Kind == "DaemonSet")
	preempting := pod.Status.NominatedNodeName != ""
	// A placeholder cannot copy a claim from another namespace, and a gang may lack more than this one member's zone.
	return !tiedToItsNode && !preempting && len(pod.Spec.ResourceClaims) == 0 && pod.Spec.SchedulingGroup == nil
}

// newPlaceholder asks for a node like the given one, which would admit the pod if it were empty.
func newPlaceholder(namespace string, pod *corev1.Pod, like *corev1.Node, machine *kubelet.Machine) *corev1.Pod {
	selector := map[string]string{}
	maps.Copy(selector, pod.Spec.NodeSelector)
	// The cheapest machine with enough in total may have zones that are too small.
	pinned := []string{corev1.LabelInstanceTypeStable}
	if mayBeTiedToAvailabilityZone(pod) {
		pinned = append(pinned, corev1.LabelTopologyZone)
	}
	for _, key := range pinned {
		if value, labelled := like.Labels[key]; labelled {
			selector[key] = value
		}
	}
	affinity := &corev1.Affinity{PodAntiAffinity: noWorkloadOnNode()}
	if pod.Spec.Affinity != nil {
		affinity.NodeAffinity = pod.Spec.Affinity.NodeAffinity
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   namespace,
			Name:        "placeholder-" + string(pod.UID),
			Labels:      map[string]string{PlaceholderLabel: string(pod.UID)},
			Annotations: map[string]string{podAnnotation: pod.Namespace + "/" + pod.Name},
		},
		Spec: corev1.PodSpec{
			SchedulerName:                noScheduler,
			NodeSelector:                 selector,
			Affinity:                     affinity,
			Tolerations:                  pod.Spec.Tolerations,
			AutomountServiceAccountToken: new(false),
			// These are only for the sake of Pod Security admission.
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   new(true),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name:      "placeholder",
				Image:     "keelson.invalid/never-pulled",
				Resources: resourcesFor(pod, like, machine),
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false),
					Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}

// mayBeTiedToAvailabilityZone says that the pod has constraints which a placeholder cannot copy, and which the node is known to meet.
func mayBeTiedToAvailabilityZone(pod *corev1.Pod) bool {
	hasClaim := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil })
	affinity := pod.Spec.Affinity
	followsPods := affinity != nil && (affinity.PodAffinity != nil || affinity.PodAntiAffinity != nil)
	return hasClaim || followsPods || len(pod.Spec.TopologySpreadConstraints) > 0
}

// noWorkloadOnNode rules out the present nodes without naming them, as Karpenter ignores a pod that selects by hostname.
// It must agree with isWorkload.
func noWorkloadOnNode() *corev1.PodAntiAffinity {
	return &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
		TopologyKey: corev1.LabelHostname,
		NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{metav1.NamespaceSystem}},
		}},
		LabelSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: daemonSetLabel, Operator: metav1.LabelSelectorOpDoesNotExist},
			{Key: PlaceholderLabel, Operator: metav1.LabelSelectorOpDoesNotExist},
		}},
	}}}
}

func isWorkload(pod *corev1.Pod) bool {
	_, ofDaemonSet := pod.Labels[daemonSetLabel]
	return pod.Spec.NodeName != "" && pod.Namespace != metav1.NamespaceSystem && !ofDaemonSet
}

// resourcesFor raises the CPUs if need be, so that an autoscaler puts no more placeholders on a node than its zones hold pods.
func resourcesFor(pod *corev1.Pod, like *corev1.Node, machine *kubelet.Machine) corev1.ResourceRequirements {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	perNode := machine.HowMany(kubelet.DemandOf(pod), int(like.Status.Allocatable.Pods().Value()))
	if least := like.Status.Allocatable.Cpu().MilliValue()/int64(perNode+1) + 1; requests.Cpu().MilliValue() < least && perNode > 0 {
		requests[corev1.ResourceCPU] = *resource.NewMilliQuantity(least, resource.DecimalSI)
	}
	// The API server wants a limit for the resources that cannot be overcommitted.
	limits := maps.Clone(requests)
	maps.DeleteFunc(limits, func(name corev1.ResourceName, _ resource.Quantity) bool { return corehelper.IsOvercommitAllowed(name) })
	return corev1.ResourceRequirements{Requests: requests, Limits: limits}
}
