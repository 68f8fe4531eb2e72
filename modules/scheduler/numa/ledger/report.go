package ledger

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// Report is a node's topology at some unknown moment in the past.
type Report struct {
	Machine *kubelet.Machine
	Used    kubelet.Usage
	// Consumers is what each pod uses. It is nil if this kind of report does not say.
	Consumers map[types.UID]kubelet.Usage
	// Init is nil unless the report is from keelson's own reporter. It then has an entry for each consumer.
	Init map[types.UID]InitUsage
	// PairedCPUs is nil unless Init is set. It counts, for each zone, the free CPUs that have a free sibling.
	PairedCPUs []int64
	// Fingerprint is a hash of the names of the node's pods, if the exporter gives one.
	Fingerprint string
	// ExclusiveOnly says that the fingerprint covers only pods with aligned resources.
	ExclusiveOnly bool
}

// unexplained is, for each resource, the total that the report shows less what the pods need.
func (r *Report) unexplained(pods []*podRecord) []int64 {
	m := r.Machine
	rest := make([]int64, len(m.Resources))
	for i := range rest {
		rest[i] = m.AmountIn(r.Used, i, m.AllZones()).Hi
	}
	for _, p := range pods {
		if p.demand == nil {
			continue
		}
		for i, amount := range m.SteadyRequest(p.demand) {
			rest[i] -= amount
		}
	}
	return rest
}

// covers reports whether the report shows at least as much as the pods need.
func (r *Report) covers(pods []*podRecord) bool {
	return !slices.ContainsFunc(r.unexplained(pods), func(rest int64) bool { return rest < 0 })
}
