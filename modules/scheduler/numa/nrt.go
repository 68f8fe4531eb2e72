package numa

import (
	"encoding/json"
	"fmt"
	"slices"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/modules/scheduler/numa/report"
)

// NodeResourceTopology is the API's type with its zones left undecoded. The CRD lets through
// amounts that do not parse, and such a report must count as malformed, not as empty.
type NodeResourceTopology struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	TopologyPolicies  []string          `json:"topologyPolicies,omitempty"`
	Attributes        nrt.AttributeList `json:"attributes,omitempty"`
	Zones             json.RawMessage   `json:"zones"`
}

// NodeResourceTopologyList is a list of NodeResourceTopology.
type NodeResourceTopologyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []NodeResourceTopology `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (t *NodeResourceTopology) DeepCopyObject() runtime.Object {
	return &NodeResourceTopology{
		TypeMeta:         t.TypeMeta,
		ObjectMeta:       *t.DeepCopy(),
		TopologyPolicies: slices.Clone(t.TopologyPolicies),
		Attributes:       slices.Clone(t.Attributes),
		Zones:            slices.Clone(t.Zones),
	}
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

func (t *NodeResourceTopology) parse() (*report.Topology, error) {
	decoded := &nrt.NodeResourceTopology{
		ObjectMeta:       t.ObjectMeta,
		TopologyPolicies: t.TopologyPolicies,
		Attributes:       t.Attributes,
	}
	if err := report.Unmarshal(t.Zones, &decoded.Zones); err != nil {
		return nil, fmt.Errorf("zones: %w", err)
	}
	return report.FromNRT(decoded)
}
