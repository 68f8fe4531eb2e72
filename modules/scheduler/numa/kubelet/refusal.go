package kubelet

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// WholePod is the Container of a Refusal that is about no single container.
const WholePod = -1

// Refusal is why the kubelet may reject a pod. Pods of one shape share it, so it holds no names.
type Refusal struct {
	// Container is an index that counts init containers first, and then app containers.
	Container int
	// Cause builds its text only when it is called, because most refusals are never shown.
	Cause func() string
	// shareFree is nil if the refusal is not for want of room.
	shareFree func() float64
}

// ShareFree says how near the miss is: the share of the request, from 0 to 1, that the best zone has free.
func (r *Refusal) ShareFree() float64 {
	if r.shareFree == nil {
		return 0
	}
	return r.shareFree()
}

// TooManyCases refuses a pod for which a prediction would take too long.
func TooManyCases() *Refusal {
	return &Refusal{
		Container: WholePod,
		Cause:     func() string { return "there are too many ways in which the kubelet might place it" },
	}
}

// Explain describes the refusal, with the names of the given pod's containers.
func (r *Refusal) Explain(pod *corev1.Pod) string {
	inits := len(pod.Spec.InitContainers)
	switch {
	case r.Container == WholePod:
		return "cannot align the pod: " + r.Cause()
	case r.Container < inits:
		return "cannot align init container " + pod.Spec.InitContainers[r.Container].Name + ": " + r.Cause()
	default:
		return "cannot align container " + pod.Spec.Containers[r.Container-inits].Name + ": " + r.Cause()
	}
}

// cannotAlign refuses a container for which no zones were found.
func (a *attempt) cannotAlign(container int, want []int64) *Refusal {
	// The text is built later, when the scratch space has been reused.
	snapshot := &attempt{Machine: a.Machine, available: a.available.clone(), reusable: a.reusable.clone()}
	snapshot.memory.brokeGroup = a.memory.brokeGroup
	wanted := slices.Clone(want)
	return &Refusal{
		Container: container,
		Cause:     sync.OnceValue(func() string { return snapshot.describeShortage(wanted) }),
		shareFree: func() float64 { return snapshot.shareFreeInBestZone(wanted) },
	}
}

// shareFreeInBestZone rates each zone by the resource that it is shortest of.
func (a *attempt) shareFreeInBestZone(want []int64) (best float64) {
	for zone := range a.Zones {
		share := 1.0
		for r, amount := range want {
			if amount > 0 {
				share = min(share, float64(a.amountsOf(a.available, r)[zone].Lo)/float64(amount))
			}
		}
		best = max(best, share)
	}
	return best
}

// describeShortage names the resources that some zone is short of, and says what each zone has free.
// If no zone is short of any, it names all that are wanted.
func (a *attempt) describeShortage(want []int64) string {
	var reasons, allWanted []string
	var tiedTo Mask
	for r, amount := range want {
		if amount == 0 {
			continue
		}
		name := a.Resources[r].Name
		short := false
		var zones []string
		for zone, free := range a.amountsOf(a.available, r).zones() {
			zones = append(zones, fmt.Sprintf("zone %d has %s", a.Zones[zone].ID, FormatInterval(name, free)))
			short = short || free.Lo < amount
			if a.amountsOf(a.reusable, r)[zone].Hi > 0 {
				tiedTo |= 1 << zone
			}
		}
		text := fmt.Sprintf("it needs %s %s (%s free)", Format(name, amount), name, strings.Join(zones, ", "))
		allWanted = append(allWanted, text)
		if short {
			reasons = append(reasons, text)
		}
	}
	if len(reasons) == 0 {
		reasons = allWanted
	}
	if _, agreed := a.commonWidth(want); !agreed && a.Policy == Restricted {
		reasons = append(reasons, "its resources need different numbers of zones, which restricted forbids")
	}
	for zone := range tiedTo.Zones() {
		reasons = append(reasons, fmt.Sprintf("an init container ties it to zone %d", a.Zones[zone].ID))
	}
	if a.memory.brokeGroup {
		reasons = append(reasons, "it would get one zone of several that serve memory together, after which the kubelet may not start again")
	}
	if a.PolicyAssumed {
		reasons = append(reasons, policyUnknown)
	}
	return strings.Join(reasons, "; ")
}

// needsFullCores refuses a container that the kubelet would reject with SMTAlignmentError.
func (m *Machine) needsFullCores(container, r int, amount int64) *Refusal {
	return &Refusal{
		Container: container,
		Cause: func() string {
			return fmt.Sprintf("it needs %s cpu, and full-pcpus-only grants only free cores of %d threads",
				Format(m.Resources[r].Name, amount), m.FullCoreThreads)
		},
	}
}

// Format writes an amount as Kubernetes writes a quantity.
func Format(name corev1.ResourceName, amount int64) string {
	switch KindOf(name) {
	case CPU:
		return resource.NewMilliQuantity(amount, resource.DecimalSI).String()
	case Memory:
		return resource.NewQuantity(amount, resource.BinarySI).String()
	default:
		return resource.NewQuantity(amount, resource.DecimalSI).String()
	}
}

// FormatInterval writes an amount that may be uncertain, such as "2 to 4".
func FormatInterval(name corev1.ResourceName, amount Interval) string {
	// The answer "less than 4 CPUs" leaves an upper bound of 3999m, which reads better as 3.
	const almostOneCPU = oneCPU - 1
	if KindOf(name) == CPU && amount.Hi%oneCPU == almostOneCPU {
		amount.Hi = max(amount.Lo, amount.Hi-almostOneCPU)
	}
	// The answer "more than 4 CPUs" or "more than 6Gi" leaves a lower bound just above, which has no short form.
	if KindOf(name) == CPU && amount.Lo%oneCPU == 1 {
		amount.Lo = min(amount.Hi, amount.Lo+almostOneCPU)
	}
	if KindOf(name) == Memory && amount.Lo < amount.Hi {
		amount.Lo -= amount.Lo % (1 << 10)
	}
	if amount.Lo == amount.Hi {
		return Format(name, amount.Lo)
	}
	// Likewise, "less than 6Gi" leaves one byte less, which has no short form.
	if KindOf(name) == Memory && (amount.Hi+1)%(1<<20) == 0 {
		return Format(name, amount.Lo) + " to less than " + Format(name, amount.Hi+1)
	}
	return Format(name, amount.Lo) + " to " + Format(name, amount.Hi)
}
