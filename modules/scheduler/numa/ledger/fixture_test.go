package ledger

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

const testNode = "node"

// reportOf is of a single-numa-node machine with 8 CPUs in each zone, of which the given numbers are free.
func reportOf(free ...int64) *Report {
	perZone := slices.Repeat([]int64{8000}, len(free))
	m := &kubelet.Machine{
		Policy:    kubelet.SingleNUMANode,
		Resources: []kubelet.Resource{{Name: corev1.ResourceCPU, Kind: kubelet.CPU, Capacity: perZone, Allocatable: perZone}},
	}
	for id := range free {
		m.Zones = append(m.Zones, kubelet.Zone{ID: id})
	}
	return &Report{Machine: m, Used: m.NewUsage(func(_, zone int) int64 { return 8000 - 1000*free[zone] })}
}

// describeFree writes the free CPUs of each zone, as in "2, 0 to 4".
func describeFree(m *kubelet.Machine, used kubelet.Usage) string {
	var zones []string
	for zone := range m.Zones {
		taken := m.AmountIn(used, 0, 1<<zone)
		free := kubelet.Interval{Lo: 8000 - taken.Hi, Hi: 8000 - taken.Lo}
		zones = append(zones, kubelet.FormatInterval(corev1.ResourceCPU, free))
	}
	return strings.Join(zones, ", ")
}

// seen says when the ledger saw a pod do what. Apart from bound, a time of 0 means not yet.
type seen struct {
	name string
	// cpus is 0 for a pod that is not aligned.
	cpus                               int
	bound, admitted, terminating, gone timestamp
	reported, held                     bool
}

func (s seen) record() *podRecord {
	orNever := func(at timestamp) timestamp {
		if at == 0 {
			return never
		}
		return at
	}
	pod := shapes.Pod(s.name, fmt.Sprint(s.cpus))
	pod.UID = types.UID(s.name)
	p := newPodRecord(pod, kubelet.DemandOf(pod), s.bound)
	p.seenBoundAt = s.bound
	p.admittedAt = orNever(s.admitted)
	p.runningAt = p.admittedAt
	p.terminatingAt = orNever(s.terminating)
	p.goneAt = orNever(s.gone)
	p.reported = s.reported
	if s.held {
		p.bindGate = make(chan error, 1)
	}
	return p
}

func nodeWith(report *Report, pods ...seen) *node {
	n := newNode(&machinePool{}, 0)
	n.report = report
	for _, pod := range pods {
		n.pods[types.UID(pod.name)] = pod.record()
	}
	return n
}

func newTestLedger() *Ledger { return New(clocktesting.NewFakeClock(time.Unix(1e9, 0))) }
