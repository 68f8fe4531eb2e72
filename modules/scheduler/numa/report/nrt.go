package report

import (
	"fmt"
	"slices"
	"strings"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/facts"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

const (
	// Older exporters put the fingerprint in this annotation, and newer ones in an attribute.
	fingerprintAnnotation = "topology.node.k8s.io/fingerprint"
	zoneNamePrefix        = "node-"
	// maxCost keeps sums of distances small.
	maxCost = 1 << 16
)

// FromNRT reads a NodeResourceTopology.
func FromNRT(obj *nrt.NodeResourceTopology) (*Topology, error) {
	t := &Topology{Policy: kubelet.None, fingerprint: obj.Annotations[fingerprintAnnotation]}
	if err := t.readDeprecatedPolicy(obj); err != nil {
		return nil, err
	}
	for _, attribute := range obj.Attributes {
		if err := t.readAttribute(attribute); err != nil {
			return nil, err
		}
	}
	var err error
	t.Facts, err = facts.Of(obj)
	if err != nil {
		return nil, err
	}
	for i, zone := range obj.Zones {
		if zone.Type != "Node" {
			continue
		}
		node, err := readNRTZone(zone)
		if err != nil {
			return nil, fmt.Errorf("zone %q: %w", zone.Name, err)
		}
		if t.Exact() {
			node.shares = t.Facts.Zones[i]
		}
		t.Zones = append(t.Zones, node)
	}
	if err := t.Zones.sort(); err != nil {
		return nil, err
	}
	if err := t.checkResources(); err != nil {
		return nil, err
	}
	if t.Exact() {
		if err := t.checkShares(); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// readDeprecatedPolicy reads topologyPolicies, which is all that older exporters report.
// An unknown name there does no harm if an attribute overrides it.
func (t *Topology) readDeprecatedPolicy(obj *nrt.NodeResourceTopology) (err error) {
	names := obj.TopologyPolicies
	if len(names) == 0 {
		return nil
	}
	t.Policy, t.PodScope, err = parsePolicyName(names[0])
	overrides := func(a nrt.AttributeInfo) bool { return a.Name == "topologyManagerPolicy" && a.Value != "" }
	if slices.ContainsFunc(obj.Attributes, overrides) {
		return nil
	}
	return err
}

func (t *Topology) readAttribute(attribute nrt.AttributeInfo) error {
	value := attribute.Value
	if value == "" {
		// resource-topology-exporter copies the kubelet's file, in which a setting that is left out has its default.
		return nil
	}
	switch attribute.Name {
	case "topologyManagerPolicy":
		known := []kubelet.Policy{kubelet.None, kubelet.BestEffort, kubelet.Restricted, kubelet.SingleNUMANode}
		if !slices.Contains(known, kubelet.Policy(value)) {
			return fmt.Errorf("unknown topologyManagerPolicy %q", value)
		}
		t.Policy = kubelet.Policy(value)
	case "topologyManagerScope":
		if value != "pod" && value != "container" {
			return fmt.Errorf("unknown topologyManagerScope %q", value)
		}
		t.PodScope = value == "pod"
	case "nodeTopologyPodsFingerprint":
		t.fingerprint = value
	case "nodeTopologyPodsFingerprintMethod":
		t.exclusiveOnly = value == "with-exclusive-resources"
	}
	return nil
}

func readNRTZone(zone nrt.Zone) (NUMANode, error) {
	id, err := parseZoneID(strings.TrimPrefix(zone.Name, zoneNamePrefix))
	if err != nil {
		return NUMANode{}, err
	}
	node := NUMANode{
		SocketID:    zone.Parent,
		NUMAID:      id,
		Capacity:    corev1.ResourceList{},
		Allocatable: corev1.ResourceList{},
		Available:   corev1.ResourceList{},
		Costs:       map[int]int{},
	}
	for _, cost := range zone.Costs {
		// A cost may be to something that is no NUMA zone.
		if other, err := parseZoneID(strings.TrimPrefix(cost.Name, zoneNamePrefix)); err == nil {
			node.Costs[other] = int(min(max(cost.Value, 0), maxCost))
		}
	}
	for _, r := range zone.Resources {
		name := corev1.ResourceName(r.Name)
		if _, twice := node.Capacity[name]; twice {
			return NUMANode{}, fmt.Errorf("%s is listed twice", name)
		}
		node.Capacity[name] = r.Capacity
		node.Allocatable[name] = r.Allocatable
		node.Available[name] = r.Available
		if amountOf(node.Available, name) > amountOf(node.Allocatable, name) {
			return NUMANode{}, fmt.Errorf("more %s is available than is allocatable", name)
		}
	}
	return node, checkAmounts(node.Capacity, node.Allocatable, node.Available)
}
