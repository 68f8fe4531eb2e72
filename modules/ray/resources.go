package ray

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

// imageUser is the user of keelson's image.
const imageUser = 65532

// confined gives one of our containers its rights and resources.
func confined(pod *corev1.PodSpec, c corev1.Container, limits []corev1.LimitRange) corev1.Container {
	c.SecurityContext = &corev1.SecurityContext{
		RunAsNonRoot:             new(true),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	// Otherwise the user is left open, for platforms that assign one.
	if pod.SecurityContext != nil && ptr.Deref(pod.SecurityContext.RunAsUser, imageUser) == 0 {
		c.SecurityContext.RunAsUser = new(int64(imageUser))
	}
	// Equal requests and limits keep the pod's QoS class.
	if !bestEffort(pod) {
		small := corev1.ResourceList{
			corev1.ResourceCPU:    within(limits, corev1.ResourceCPU, resource.MustParse("250m")),
			corev1.ResourceMemory: within(limits, corev1.ResourceMemory, resource.MustParse("128Mi")),
		}
		c.Resources = corev1.ResourceRequirements{Requests: small, Limits: small}
	}
	return c
}

// within moves an amount into the range that the namespace allows a container.
func within(limits []corev1.LimitRange, name corev1.ResourceName, amount resource.Quantity) resource.Quantity {
	var items []corev1.LimitRangeItem
	for _, limit := range limits {
		items = append(items, limit.Spec.Limits...)
	}
	items = slices.DeleteFunc(items, func(item corev1.LimitRangeItem) bool { return item.Type != corev1.LimitTypeContainer })
	for _, item := range items {
		if least, set := item.Min[name]; set && least.Cmp(amount) > 0 {
			amount = least.DeepCopy()
		}
	}
	// A whole number of CPUs would be pinned, and a fraction is not.
	if name == corev1.ResourceCPU && amount.MilliValue()%1000 == 0 {
		amount = *resource.NewMilliQuantity(amount.MilliValue()+1, resource.DecimalSI)
	}
	for _, item := range items {
		if most, set := item.Max[name]; set && most.Cmp(amount) < 0 {
			amount = most.DeepCopy()
		}
	}
	return amount
}

func bestEffort(pod *corev1.PodSpec) bool {
	return !slices.ContainsFunc(slices.Concat(pod.InitContainers, pod.Containers), func(c corev1.Container) bool {
		r := c.Resources
		return c.Name != issuerName && c.Name != proxyName &&
			(!r.Requests.Cpu().IsZero() || !r.Requests.Memory().IsZero() || !r.Limits.Cpu().IsZero() || !r.Limits.Memory().IsZero())
	})
}
