package numa

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// NodeResourceTopology has its zones left undecoded. Its CRD lets through amounts
// that do not parse, and one bad report must not stop the informer.
type NodeResourceTopology struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	TopologyPolicies  []string          `json:"topologyPolicies,omitempty"`
	Attributes        nrt.AttributeList `json:"attributes,omitempty"`
	Zones             json.RawMessage   `json:"zones"`
}

// NodeResourceTopologyList is a list of them.
type NodeResourceTopologyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []NodeResourceTopology `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (t *NodeResourceTopology) DeepCopyObject() runtime.Object {
	return &NodeResourceTopology{t.TypeMeta, *t.DeepCopy(), slices.Clone(t.TopologyPolicies), slices.Clone(t.Attributes), slices.Clone(t.Zones)}
}

// DeepCopyObject implements runtime.Object.
func (l *NodeResourceTopologyList) DeepCopyObject() runtime.Object {
	out := &NodeResourceTopologyList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		out.Items = append(out.Items, *l.Items[i].DeepCopyObject().(*NodeResourceTopology))
	}
	return out
}

// NodeResourceTopologies names the kind's resource.
func NodeResourceTopologies() schema.GroupVersionResource {
	return nrt.SchemeGroupVersion.WithResource("noderesourcetopologies")
}

// AddToScheme registers NodeResourceTopology.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(nrt.SchemeGroupVersion, &NodeResourceTopology{}, &NodeResourceTopologyList{})
	metav1.AddToGroupVersion(scheme, nrt.SchemeGroupVersion)
	return nil
}

func readNRT(obj *NodeResourceTopology) (*topology, error) {
	t := &topology{policy: kubelet.None, fingerprint: obj.Annotations["topology.node.k8s.io/fingerprint"]}
	var legacy error
	if len(obj.TopologyPolicies) > 0 {
		legacy = t.setNamedPolicy(obj.TopologyPolicies[0])
	}
	for _, attribute := range obj.Attributes {
		switch value := attribute.Value; attribute.Name {
		case "topologyManagerPolicy":
			t.policy, legacy = kubelet.Policy(value), nil
			if !slices.Contains([]kubelet.Policy{kubelet.None, kubelet.BestEffort, kubelet.Restricted, kubelet.SingleNUMANode}, t.policy) {
				return nil, fmt.Errorf("unknown topologyManagerPolicy %q", value)
			}
		case "topologyManagerScope":
			if t.podScope = value == "pod"; !t.podScope && value != "container" {
				return nil, fmt.Errorf("unknown topologyManagerScope %q", value)
			}
		case "nodeTopologyPodsFingerprint":
			t.fingerprint = value
		case "nodeTopologyPodsFingerprintMethod":
			t.exclusiveOnly = value == "with-exclusive-resources"
		}
	}
	var zones nrt.ZoneList
	if len(obj.Zones) > 0 {
		if err := json.Unmarshal(obj.Zones, &zones); err != nil {
			return nil, fmt.Errorf("zones: %w", err)
		}
	}
	for _, zone := range zones {
		if zone.Type == "Node" {
			node, err := nrtZone(zone)
			if err != nil {
				return nil, fmt.Errorf("zone %q: %w", zone.Name, err)
			}
			t.zones = append(t.zones, node)
		}
	}
	return t, errors.Join(legacy, t.zones.sortAndCheck(), t.checkResources())
}

func nrtZone(zone nrt.Zone) (node NUMANode, err error) {
	node = NUMANode{
		SocketID: zone.Parent, Costs: map[int]int{},
		Capacity: corev1.ResourceList{}, Allocatable: corev1.ResourceList{}, Available: corev1.ResourceList{},
	}
	if node.NUMAID, err = zoneID(strings.TrimPrefix(zone.Name, "node-")); err != nil {
		return node, err
	}
	for _, cost := range zone.Costs {
		if id, err := zoneID(strings.TrimPrefix(cost.Name, "node-")); err == nil {
			node.Costs[id] = int(min(max(cost.Value, 0), 1<<16))
		}
	}
	for _, r := range zone.Resources {
		name := corev1.ResourceName(r.Name)
		if _, twice := node.Capacity[name]; twice {
			return node, fmt.Errorf("%s is listed twice", name)
		}
		node.Capacity[name], node.Allocatable[name], node.Available[name] = r.Capacity, r.Allocatable, r.Available
		if amount(node.Available, name) > amount(node.Allocatable, name) {
			return node, fmt.Errorf("more %s is available than is allocatable", name)
		}
	}
	return node, errors.Join(checkAmounts(node.Capacity), checkAmounts(node.Allocatable), checkAmounts(node.Available))
}
