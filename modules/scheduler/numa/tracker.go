package numa

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/clock"

	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// Tracker turns nodes, reports and pods into the ledger that the plugin reads.
// All profiles of a scheduler share one, since they share the nodes.
type Tracker struct {
	*ledger.Ledger
	// Locate, if set, asks the API server for a pod's node, and does not give up.
	Locate func(*corev1.Pod) string

	args          settings.NUMA
	unconstrained labels.Selector
	kubelets      []labels.Selector
	waiting       *waitingRoom
	// reserved has, by UID, the node of each pod whose bind has not shown in the API yet.
	reserved sync.Map

	mu      sync.RWMutex
	sources map[string]*sources
	taints  map[string][]katalyst.Taint
}

// sources is what is known of one node.
type sources struct {
	exists   bool
	labels   labels.Set
	cnr, nrt parsed
}

type parsed struct {
	topology *topology
	err      error
}

func (p parsed) hasZones() bool { return p.topology != nil && len(p.topology.zones) > 0 }

// NewTracker takes arguments that have been validated.
func NewTracker(args settings.NUMA, clk clock.PassiveClock) (t *Tracker, err error) {
	t = &Tracker{
		Ledger: ledger.New(clk), args: args, unconstrained: labels.Nothing(), waiting: newWaitingRoom(clk),
		sources: map[string]*sources{}, taints: map[string][]katalyst.Taint{},
	}
	if args.UnconstrainedNodes != "" {
		if t.unconstrained, err = labels.Parse(args.UnconstrainedNodes); err != nil {
			return nil, err
		}
	}
	for _, facts := range args.Kubelets {
		selector, err := labels.Parse(facts.NodeSelector)
		if err != nil {
			return nil, err
		}
		t.kubelets = append(t.kubelets, selector)
	}
	return t, nil
}

// SetNode notes a node's labels.
func (t *Tracker) SetNode(node *corev1.Node) {
	t.edit(node.Name, func(s *sources) bool {
		same := s.exists && maps.Equal(s.labels, node.Labels)
		s.exists, s.labels = true, node.Labels
		return !same
	})
}

// RemoveNode notes that a node is gone.
func (t *Tracker) RemoveNode(node *corev1.Node) {
	t.edit(node.Name, func(s *sources) bool { s.exists, s.labels = false, nil; return true })
}

// SetNRT stores a report. It returns the report's fault, unless that is not new.
func (t *Tracker) SetNRT(obj *NodeResourceTopology) (fault error) {
	topology, err := readNRT(obj)
	t.edit(obj.Name, func(s *sources) bool { fault = s.nrt.replace(topology, err); return true })
	return fault
}

// RemoveNRT notes that a report is gone.
func (t *Tracker) RemoveNRT(obj *NodeResourceTopology) {
	t.edit(obj.Name, func(s *sources) bool { s.nrt = parsed{}; return true })
}

// SetCNR stores a report and its taints. It returns the report's fault, unless that is not new.
func (t *Tracker) SetCNR(obj *nodes.CustomNodeResource) (fault error) {
	topology, err := readCNR(obj)
	t.edit(obj.Name, func(s *sources) bool {
		t.setTaints(obj.Name, obj.Spec.Taints)
		fault = s.cnr.replace(topology, err)
		return true
	})
	return fault
}

// RemoveCNR notes that a report and its taints are gone.
func (t *Tracker) RemoveCNR(obj *nodes.CustomNodeResource) {
	t.edit(obj.Name, func(s *sources) bool { t.setTaints(obj.Name, nil); s.cnr = parsed{}; return true })
}

func (p *parsed) replace(topology *topology, err error) (newFault error) {
	if err == nil {
		*p = parsed{topology: topology}
		return nil
	}
	if p.err == nil || p.err.Error() != err.Error() {
		newFault = err
	}
	*p = parsed{err: err}
	return newFault
}

func (t *Tracker) edit(name string, change func(*sources) (changed bool)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.sources[name]
	if s == nil {
		s = &sources{}
		t.sources[name] = s
	}
	if !change(s) {
		return
	}
	switch chosen := s.choose(); {
	case chosen.err != nil:
		t.ClearReport(name, fmt.Sprintf("the node's topology report is malformed (%v)", chosen.err))
	case chosen.hasZones():
		var facts settings.Kubelet
		if i := slices.IndexFunc(t.kubelets, func(selector labels.Selector) bool { return selector.Matches(s.labels) }); i >= 0 {
			facts = t.args.Kubelets[i]
		}
		t.SetReport(name, chosen.topology.report(t.args, facts))
	case s.exists && t.unconstrained.Matches(s.labels):
		t.ClearReport(name, "")
	default:
		t.ClearReport(name, ledger.NoReport)
	}
	if !s.exists && s.cnr == (parsed{}) && s.nrt == (parsed{}) {
		delete(t.sources, name)
	}
}

// choose never passes over a malformed report, which may be the one that matters.
func (s *sources) choose() parsed {
	switch {
	case s.cnr.err != nil, s.cnr.hasZones() && s.cnr.topology.policy != kubelet.None:
		return s.cnr
	case s.nrt.err != nil, s.nrt.hasZones():
		return s.nrt
	default:
		return s.cnr
	}
}

// Malformed counts the reports that cannot be read.
func (t *Tracker) Malformed() (count int) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, s := range t.sources {
		for _, report := range []parsed{s.cnr, s.nrt} {
			if report.err != nil {
				count++
			}
		}
	}
	return count
}
