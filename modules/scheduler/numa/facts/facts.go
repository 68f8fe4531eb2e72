// Package facts is the format of what keelson's reporter adds to a standard NodeResourceTopology.
// docs/reporter.md describes it for other readers.
package facts

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
)

// Version changes whenever a reader of the last version would misread the attributes.
const Version = "1"

// ReporterName is the field manager of the reporter, and the name of its DaemonSet.
const ReporterName = "keelson-reporter"

// HeartbeatAnnotation is when the reporter last wrote the report, in RFC 3339.
const HeartbeatAnnotation = "keelson.io/heartbeat"

// These attributes are the report's own.
const (
	kubeletAttribute = "keelson.io/kubelet"
	problemAttribute = "keelson.io/problem"
)

// These attributes are each zone's. The version is among them because another
// exporter that overwrites the report replaces its zones, and may keep its other attributes.
const (
	versionAttribute   = "keelson.io/version"
	freeCoresAttribute = "keelson.io/free-cores"
	leftGroupAttribute = "keelson.io/left-its-group"
	appsAttribute      = "keelson.io/pods"
	keptAttribute      = "keelson.io/init-containers"
	startingAttribute  = "keelson.io/starting"
)

// Node is all the facts of one report.
type Node struct {
	Kubelet Kubelet
	// Problem says why the zones have no shares. If it is empty, they account for all that is in use.
	Problem string
	// Zones is in the order of the report's zones.
	Zones []Zone
}

// Kubelet is the settings and hardware that decide an admission, beyond the standard attributes.
type Kubelet struct {
	CPUManagerPolicy             string            `json:"cpuManagerPolicy"`
	CPUManagerPolicyOptions      map[string]string `json:"cpuManagerPolicyOptions,omitempty"`
	MemoryManagerPolicy          string            `json:"memoryManagerPolicy"`
	TopologyManagerPolicyOptions map[string]string `json:"topologyManagerPolicyOptions,omitempty"`

	ThreadsPerCore int64 `json:"threadsPerCore"`
	// CPUsBesideReserved counts the allocatable CPUs that share a core with a reserved one.
	CPUsBesideReserved int64 `json:"cpusBesideReserved,omitempty"`
	// ZonesSpanSockets says that some zone has CPUs of several sockets.
	ZonesSpanSockets bool `json:"zonesSpanSockets,omitempty"`
	// ZonelessDevices have no NUMA zone. Of the AbsentDevices, a plugin has registered and now offers none.
	ZonelessDevices []corev1.ResourceName `json:"zonelessDevices,omitempty"`
	AbsentDevices   []corev1.ResourceName `json:"absentDevices,omitempty"`
}

// These are the policies under which the managers align anything.
const (
	StaticCPUs   = "static"
	StaticMemory = "Static"
)

// Zone is what the pods have of one zone. No amount is in more than one of the lists.
type Zone struct {
	// FreeCores counts the cores of which every thread is free.
	FreeCores int64
	// LeftItsGroup says that the kubelet has given the zone to a container by itself, although it is in a pod's memory group.
	LeftItsGroup bool
	// Apps is what app containers and sidecars have.
	Apps Shares
	// Kept is what only init containers were given, and stays with the pod.
	Kept Shares
	// Starting is the memory of init containers that the kubelet frees when the app starts.
	Starting Shares
}

type sharesAttribute struct {
	name   string
	shares *Shares
}

func (z *Zone) attributes() []sharesAttribute {
	return []sharesAttribute{{appsAttribute, &z.Apps}, {keptAttribute, &z.Kept}, {startingAttribute, &z.Starting}}
}

// AddTo adds the facts to a report that has the same zones.
func (n *Node) AddTo(report *nrt.NodeResourceTopology) {
	kubelet, _ := json.Marshal(n.Kubelet) // It has only strings, numbers and flags.
	report.Attributes = append(report.Attributes, nrt.AttributeInfo{Name: kubeletAttribute, Value: string(kubelet)})
	if n.Problem != "" {
		report.Attributes = append(report.Attributes, nrt.AttributeInfo{Name: problemAttribute, Value: n.Problem})
	}
	for i, zone := range n.Zones {
		add := func(name, value string) {
			report.Zones[i].Attributes = append(report.Zones[i].Attributes, nrt.AttributeInfo{Name: name, Value: value})
		}
		add(versionAttribute, Version)
		if n.Problem != "" {
			continue
		}
		add(freeCoresAttribute, strconv.FormatInt(zone.FreeCores, 10))
		if zone.LeftItsGroup {
			add(leftGroupAttribute, "true")
		}
		for _, attribute := range zone.attributes() {
			add(attribute.name, attribute.shares.String())
		}
	}
}

// IsOurs reports whether keelson's reporter, of any version, wrote the report's zones.
func IsOurs(report *nrt.NodeResourceTopology) bool {
	return slices.ContainsFunc(report.Zones, func(zone nrt.Zone) bool { return valueOf(zone.Attributes, versionAttribute) != "" })
}

// Of returns nil for a report with no facts of this version.
func Of(report *nrt.NodeResourceTopology) (*Node, error) {
	otherVersion := func(zone nrt.Zone) bool { return valueOf(zone.Attributes, versionAttribute) != Version }
	if len(report.Zones) == 0 || slices.ContainsFunc(report.Zones, otherVersion) {
		return nil, nil
	}
	n := &Node{Problem: valueOf(report.Attributes, problemAttribute), Zones: make([]Zone, len(report.Zones))}
	if err := json.Unmarshal([]byte(valueOf(report.Attributes, kubeletAttribute)), &n.Kubelet); err != nil {
		return nil, fmt.Errorf("%s: %w", kubeletAttribute, err)
	}
	if err := n.Kubelet.check(); err != nil {
		return nil, fmt.Errorf("%s: %w", kubeletAttribute, err)
	}
	if n.Problem != "" {
		return n, nil
	}
	for i, zone := range report.Zones {
		if err := n.Zones[i].read(zone.Attributes); err != nil {
			return nil, fmt.Errorf("zone %q: %w", zone.Name, err)
		}
	}
	return n, nil
}

// maxCount bounds the counts of threads and cores.
const maxCount = 1 << 16

func (k *Kubelet) check() error {
	switch {
	case k.CPUManagerPolicy != StaticCPUs && k.CPUManagerPolicy != "none":
		return fmt.Errorf("unknown cpuManagerPolicy %q", k.CPUManagerPolicy)
	case k.MemoryManagerPolicy != StaticMemory && k.MemoryManagerPolicy != "None":
		return fmt.Errorf("unknown memoryManagerPolicy %q", k.MemoryManagerPolicy)
	case k.ThreadsPerCore < 1 || k.ThreadsPerCore > maxCount:
		return fmt.Errorf("threadsPerCore must be from 1 to %d", maxCount)
	case k.CPUsBesideReserved < 0 || k.CPUsBesideReserved > maxCount:
		return fmt.Errorf("cpusBesideReserved must be from 0 to %d", maxCount)
	default:
		return nil
	}
}

func (z *Zone) read(attributes nrt.AttributeList) error {
	cores, err := strconv.ParseUint(valueOf(attributes, freeCoresAttribute), 10, 16)
	if err != nil {
		return fmt.Errorf("%s: %w", freeCoresAttribute, err)
	}
	z.FreeCores = int64(cores)
	z.LeftItsGroup, err = strconv.ParseBool(cmp.Or(valueOf(attributes, leftGroupAttribute), "false"))
	if err != nil {
		return fmt.Errorf("%s: %w", leftGroupAttribute, err)
	}
	for _, attribute := range z.attributes() {
		*attribute.shares, err = parseShares(valueOf(attributes, attribute.name))
		if err != nil {
			return fmt.Errorf("%s: %w", attribute.name, err)
		}
	}
	return nil
}

func valueOf(attributes nrt.AttributeList, name string) string {
	for _, attribute := range attributes {
		if attribute.Name == name {
			return attribute.Value
		}
	}
	return ""
}
