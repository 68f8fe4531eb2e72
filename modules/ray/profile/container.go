package profile

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

// imageUser is the user ID of keelson's image.
const imageUser = 65532

// restrictedSecurityContext lets an injected container pass the restricted Pod Security level.
func restrictedSecurityContext(pod *corev1.PodSpec) *corev1.SecurityContext {
	restricted := &corev1.SecurityContext{
		RunAsNonRoot:             new(true),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	// The user is set only if the pod runs as root, because some platforms assign one themselves.
	if pod.SecurityContext != nil && ptr.Deref(pod.SecurityContext.RunAsUser, imageUser) == 0 {
		restricted.RunAsUser = new(int64(imageUser))
	}
	return restricted
}

// smallResources returns the resources of an injected container. They keep the pod's QoS class: there are none in a
// BestEffort pod, and in any other pod the requests equal the limits.
func smallResources(pod *corev1.PodSpec, limitRanges []corev1.LimitRange) corev1.ResourceRequirements {
	if isBestEffort(pod) {
		return corev1.ResourceRequirements{}
	}
	amounts := corev1.ResourceList{
		corev1.ResourceCPU:    fitLimitRanges(limitRanges, corev1.ResourceCPU, resource.MustParse("250m")),
		corev1.ResourceMemory: fitLimitRanges(limitRanges, corev1.ResourceMemory, resource.MustParse("128Mi")),
	}
	return corev1.ResourceRequirements{Requests: amounts, Limits: amounts}
}

// fitLimitRanges moves an amount into the range that the namespace allows for a container.
func fitLimitRanges(limitRanges []corev1.LimitRange, name corev1.ResourceName, amount resource.Quantity) resource.Quantity {
	var limits []corev1.LimitRangeItem
	for _, limitRange := range limitRanges {
		for _, limit := range limitRange.Spec.Limits {
			if limit.Type == corev1.LimitTypeContainer {
				limits = append(limits, limit)
			}
		}
	}
	for _, limit := range limits {
		if minimum, found := limit.Min[name]; found && minimum.Cmp(amount) > 0 {
			amount = minimum.DeepCopy()
		}
	}
	// The kubelet gives exclusive CPUs to a container that asks for a whole number of them.
	if name == corev1.ResourceCPU && amount.MilliValue()%1000 == 0 {
		amount = *resource.NewMilliQuantity(amount.MilliValue()+1, resource.DecimalSI)
	}
	for _, limit := range limits {
		if maximum, found := limit.Max[name]; found && maximum.Cmp(amount) < 0 {
			amount = maximum.DeepCopy()
		}
	}
	return amount
}

// isBestEffort ignores the containers that keelson has injected.
func isBestEffort(pod *corev1.PodSpec) bool {
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		if container.Name == issuerName || container.Name == ProxyName {
			continue
		}
		for _, amounts := range []corev1.ResourceList{container.Resources.Requests, container.Resources.Limits} {
			if !amounts.Cpu().IsZero() || !amounts.Memory().IsZero() {
				return false
			}
		}
	}
	return true
}
