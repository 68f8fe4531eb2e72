package kubelet

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// WholePod is the Container of a refusal that is about no single one.
const WholePod = -1

// Refusal is why the kubelet may reject a pod.
type Refusal struct {
	// Container counts init containers first, then app containers.
	Container int
	// Cause is worded on demand, as most refusals are never shown.
	Cause func() string
}

// TooManyCases refuses a pod whose fate costs too much to work out.
func TooManyCases() *Refusal {
	return &Refusal{WholePod, func() string { return "there are too many ways in which the kubelet might place it" }}
}

// Explain words the refusal for one of the pods that share it.
func (r *Refusal) Explain(pod *corev1.Pod) string {
	switch inits := len(pod.Spec.InitContainers); {
	case r.Container == WholePod:
		return "cannot align the pod: " + r.Cause()
	case r.Container < inits:
		return "cannot align init container " + pod.Spec.InitContainers[r.Container].Name + ": " + r.Cause()
	default:
		return "cannot align container " + pod.Spec.Containers[r.Container-inits].Name + ": " + r.Cause()
	}
}

// misaligned names the resources that some zone is short of, and what each zone has.
func (a *attempt) misaligned(container int, want []int64) *Refusal {
	then, want := &attempt{Machine: a.Machine, pool: a.pool.clone(), reusable: a.reusable.clone()}, slices.Clone(want)
	return &Refusal{container, sync.OnceValue(func() string { return then.shortage(want) })}
}

func (a *attempt) shortage(want []int64) string {
	var short, all []string
	var pinned Mask
	for r, amount := range want {
		if amount == 0 {
			continue
		}
		name, lacks := a.Resources[r].Name, false
		var zones []string
		for zone, free := range a.spread(a.pool, r)[:len(a.Zones)] {
			zones = append(zones, fmt.Sprintf("zone %d has %s", a.Zones[zone].ID, FormatSpan(name, free)))
			lacks = lacks || free.Lo < amount
			if a.spread(a.reusable, r)[zone].Hi > 0 {
				pinned |= 1 << zone
			}
		}
		text := fmt.Sprintf("it needs %s %s (%s free)", Format(name, amount), name, strings.Join(zones, ", "))
		if all = append(all, text); lacks {
			short = append(short, text)
		}
	}
	if short == nil {
		short = all
	}
	if _, agreed := a.commonWidth(want); !agreed && a.Policy == Restricted {
		short = append(short, "its resources need different numbers of zones, which restricted forbids")
	}
	for zone := range pinned.Zones() {
		short = append(short, fmt.Sprintf("an init container ties it to zone %d", a.Zones[zone].ID))
	}
	return strings.Join(short, "; ")
}

func (a *attempt) partialCores(container, r int, amount int64) *Refusal {
	m := a.Machine
	return &Refusal{container, func() string {
		return fmt.Sprintf("it needs %s cpu, and full-pcpus-only grants only free cores of %d threads", Format(m.Resources[r].Name, amount), m.FullCores)
	}}
}

// Format writes an amount as Kubernetes does.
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

// FormatSpan writes an amount that may be uncertain.
func FormatSpan(name corev1.ResourceName, s Span) string {
	// Branching leaves bounds just short of a request, such as 3999m.
	if KindOf(name) == CPU && s.Hi%1000 == 999 {
		s.Hi = max(s.Lo, s.Hi-999)
	}
	if s.Lo == s.Hi {
		return Format(name, s.Lo)
	}
	return Format(name, s.Lo) + " to " + Format(name, s.Hi)
}
