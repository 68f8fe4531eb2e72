package numa

import (
	"fmt"
	"maps"
	"reflect"
	"sync"
	"time"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/clock"

	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/scheduler/numa/facts"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
	"github.com/keelson-io/keelson/modules/scheduler/numa/report"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// usualThreadsPerCore is assumed for a kubelet that turns out to grant only full cores.
const usualThreadsPerCore = 2

// Tracker turns nodes, reports and pods into the ledger that the plugin reads.
// All profiles of a scheduler share one, since they share the nodes.
type Tracker struct {
	*ledger.Ledger

	settings  *nodeSettings
	activator *activator
	// reservedNodes maps the UID of each reserved pod to its node's name, until the API shows the bind.
	reservedNodes sync.Map
	// nodeLoads maps the name of a node to a nodeLoad.
	nodeLoads sync.Map
	// actualNodes is set during SupposeDepartures.
	actualNodes map[string]fwk.NodeInfo

	// mu guards the rest. The maps are by node name.
	mu      sync.RWMutex
	sources map[string]*sources
	taints  map[string][]katalyst.Taint
	// dynamicNodes has the nodes whose CPUs are granted by Katalyst's agent.
	dynamicNodes sets.Set[string]
	// reclaimedPods has the bound pods of the level reclaimed_cores.
	reclaimedPods sets.Set[types.UID]
}

// sources is what the API has about one node: the Node, and a report of each kind.
type sources struct {
	nodeExists     bool
	labels         labels.Set
	devices        map[corev1.ResourceName]report.DeviceCount
	kubeletVersion string
	// fullCoresOnly says that a rejection has shown the kubelet to have full-pcpus-only on.
	fullCoresOnly bool
	cnr, nrt      parsedReport
	// heartbeat is when keelson's own reporter last wrote the NodeResourceTopology. It is zero for another exporter's.
	heartbeat time.Time
}

// parsedReport is a topology or an error. It is zero if there is no such report.
type parsedReport struct {
	topology *report.Topology
	err      error
}

func (p parsedReport) hasZones() bool { return p.topology != nil && len(p.topology.Zones) > 0 }

// failsLike reports whether both reports are malformed in the same way.
func (p parsedReport) failsLike(other parsedReport) bool {
	return p.err != nil && other.err != nil && p.err.Error() == other.err.Error()
}

// chosen is the report to use. It never passes over a malformed one, which may be the one that matters.
func (s *sources) chosen() parsedReport {
	switch {
	case s.cnr.err != nil, s.cnr.hasZones() && s.cnr.topology.Policy != kubelet.None:
		return s.cnr
	case s.nrt.err != nil, s.nrt.hasZones():
		return s.nrt
	default:
		return s.cnr
	}
}

// NewTracker takes settings that have been validated.
func NewTracker(args settings.NUMA, clk clock.PassiveClock) (*Tracker, error) {
	perNode, err := newNodeSettings(args)
	if err != nil {
		return nil, err
	}
	return &Tracker{
		Ledger:        ledger.New(clk),
		settings:      perNode,
		activator:     newActivator(clk),
		sources:       map[string]*sources{},
		taints:        map[string][]katalyst.Taint{},
		dynamicNodes:  sets.New[string](),
		reclaimedPods: sets.New[types.UID](),
	}, nil
}

// SetNode notes a node's labels, its devices and its kubelet's version.
func (t *Tracker) SetNode(node *corev1.Node) {
	devices := devicesOf(node)
	// Most updates of a Node change nothing that we use.
	if t.knowsNode(node, devices) {
		return
	}
	t.update(node.Name, func(s *sources) {
		s.nodeExists = true
		s.labels = node.Labels
		s.devices = devices
		s.kubeletVersion = node.Status.NodeInfo.KubeletVersion
	})
}

func devicesOf(node *corev1.Node) map[corev1.ResourceName]report.DeviceCount {
	devices := map[corev1.ResourceName]report.DeviceCount{}
	for name, quantity := range node.Status.Allocatable {
		if kubelet.KindOf(name) == kubelet.Device {
			healthy, _ := kubelet.Amount(name, quantity)
			all, _ := kubelet.Amount(name, node.Status.Capacity[name])
			devices[name] = report.DeviceCount{All: all, Healthy: healthy}
		}
	}
	return devices
}

func (t *Tracker) knowsNode(node *corev1.Node, devices map[corev1.ResourceName]report.DeviceCount) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	s := t.sources[node.Name]
	return s != nil && s.nodeExists && maps.Equal(s.labels, node.Labels) && maps.Equal(s.devices, devices) &&
		s.kubeletVersion == node.Status.NodeInfo.KubeletVersion
}

// RemoveNode notes that a node is gone.
func (t *Tracker) RemoveNode(node *corev1.Node) {
	t.nodeLoads.Delete(node.Name)
	t.update(node.Name, func(s *sources) {
		s.nodeExists = false
		s.labels = nil
		s.devices = nil
		s.kubeletVersion = ""
		s.fullCoresOnly = false
	})
}

// LearnFromRejection notes what the status.reason of a rejected pod proves about its node's kubelet.
func (t *Tracker) LearnFromRejection(node, reason string) {
	// Only full-pcpus-only gives this reason.
	if reason == "SMTAlignmentError" {
		t.update(node, func(s *sources) { s.fullCoresOnly = true })
	}
}

// SetNRT stores a report. If it is malformed, SetNRT returns the error, unless the last version had the same one.
func (t *Tracker) SetNRT(obj *NodeResourceTopology) (newErr error) {
	var parsed parsedReport
	parsed.topology, parsed.err = obj.parse()
	t.update(obj.Name, func(s *sources) {
		if !parsed.failsLike(s.nrt) {
			newErr = parsed.err
		}
		s.nrt = parsed
		s.heartbeat = time.Time{}
		if parsed.topology != nil && parsed.topology.Facts != nil {
			s.heartbeat, _ = time.Parse(time.RFC3339, obj.Annotations[facts.HeartbeatAnnotation])
		}
	})
	return newErr
}

// RemoveNRT notes that a report is gone.
func (t *Tracker) RemoveNRT(obj *NodeResourceTopology) {
	t.update(obj.Name, func(s *sources) {
		s.nrt = parsedReport{}
		s.heartbeat = time.Time{}
	})
}

// SetCNR stores a report and its taints. It returns an error as SetNRT does.
func (t *Tracker) SetCNR(obj *nodes.CustomNodeResource) (newErr error) {
	var parsed parsedReport
	parsed.topology, parsed.err = report.FromCNRStatus(obj.Status)
	t.update(obj.Name, func(s *sources) {
		if !parsed.failsLike(s.cnr) {
			newErr = parsed.err
		}
		if !reflect.DeepEqual(s.cnr.topology, parsed.topology) {
			t.activator.cnrChanged()
		}
		s.cnr = parsed
		t.setTaints(obj.Name, obj.Spec.Taints)
	})
	return newErr
}

// RemoveCNR notes that a report and its taints are gone.
func (t *Tracker) RemoveCNR(obj *nodes.CustomNodeResource) {
	t.update(obj.Name, func(s *sources) {
		s.cnr = parsedReport{}
		t.setTaints(obj.Name, nil)
	})
}

// update changes a node's sources, and tells the ledger which report now applies.
func (t *Tracker) update(node string, change func(*sources)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer ledger.ExitOnPanic()
	s := t.sources[node]
	if s == nil {
		s = &sources{}
		t.sources[node] = s
	}
	change(s)

	t.dynamicNodes.Delete(node)
	chosen := s.chosen()
	switch {
	case chosen.err != nil:
		t.ClearReport(node, fmt.Errorf("the node's topology report is malformed (%w)", chosen.err))
	case chosen.hasZones():
		unreported := t.settings.forNode(s.labels)
		unreported.NodeDevices = s.devices
		unreported.KubeletVersion = s.kubeletVersion
		if s.fullCoresOnly && unreported.FullCoreThreads == 0 {
			unreported.FullCoreThreads = max(usualThreadsPerCore, t.settings.kubeletOf(s.labels).ThreadsPerCore)
		}
		unreported.ReclaimedPods = t.reclaimedPods
		converted := chosen.topology.LedgerReport(unreported)
		if converted.Machine.Dynamic {
			t.dynamicNodes.Insert(node)
		}
		t.SetReport(node, converted)
	case s.nodeExists && t.settings.unconstrained.Matches(s.labels):
		t.MarkUnconstrained(node)
	default:
		t.ClearReport(node, ledger.ErrNoReport)
	}
	if !s.nodeExists && s.cnr == (parsedReport{}) && s.nrt == (parsedReport{}) {
		delete(t.sources, node)
	}
}
