// Package checkpoint reads the files in which the kubelet's CPU, memory and device managers keep their grants.
//
// These files are no API. So a file is refused unless each of its fields is one that we know, and its checksum holds.
package checkpoint

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cpustate "k8s.io/kubernetes/pkg/kubelet/cm/cpumanager/state"
	devicestate "k8s.io/kubernetes/pkg/kubelet/cm/devicemanager/checkpoint"
	memorystate "k8s.io/kubernetes/pkg/kubelet/cm/memorymanager/state"
	"k8s.io/utils/cpuset"
	"sigs.k8s.io/json"
)

// These are the files' paths in the kubelet's directory.
const (
	CPUFile    = "cpu_manager_state"
	MemoryFile = "memory_manager_state"
	DeviceFile = "device-plugins/kubelet_internal_checkpoint"
)

const (
	// MaxSize bounds each file. That of a node with 250 pods has about 50 KB.
	MaxSize = 4 << 20
	// maxCPU is the highest id that Linux can give a CPU.
	maxCPU = 8191
)

var errPodLevel = errors.New("it has grants to whole pods, which come from the feature gate PodLevelResourceManagers")

// State is what the three files say.
type State struct {
	CPUPolicy, MemoryPolicy string
	// Grants may include pods that have gone. The kubelet drops those before it admits another.
	Grants Grants
	// Zones is by ID.
	Zones map[int]ZoneMemory
	// Plugins has the resource of each device plugin that has registered.
	Plugins []corev1.ResourceName
}

// ZoneMemory is the memory manager's account of one zone.
type ZoneMemory struct {
	// Cells has the zones with which it takes the zone to share its memory. They include the zone itself.
	Cells []int
	// Granted is how much of each type of memory it takes to be in use.
	Granted map[corev1.ResourceName]int64
}

// ZonesOf reads the memory manager's state of the machine.
func ZonesOf(machine memorystate.NUMANodeMap) map[int]ZoneMemory {
	zones := map[int]ZoneMemory{}
	for id, zone := range machine {
		if zone == nil {
			continue
		}
		granted := map[corev1.ResourceName]int64{}
		for name, table := range zone.MemoryMap {
			if table != nil {
				granted[name] = int64(table.Reserved)
			}
		}
		zones[id] = ZoneMemory{Cells: zone.Cells, Granted: granted}
	}
	return zones
}

// Grants is by pod, and then by the name of the container.
type Grants map[types.UID]map[string]*Grant

// Grant is what one container was given.
type Grant struct {
	CPUs cpuset.CPUSet
	// Devices has the ids of each kind of device.
	Devices map[corev1.ResourceName][]string
	Memory  []Block
}

// Block is memory, or hugepages of one size, from a set of zones.
type Block struct {
	Resource corev1.ResourceName
	Size     int64
	Zones    []int
}

// Of returns a container's grant, and adds it if it is new.
func (g Grants) Of(uid types.UID, container string) *Grant {
	if g[uid] == nil {
		g[uid] = map[string]*Grant{}
	}
	if g[uid][container] == nil {
		g[uid][container] = &Grant{Devices: map[corev1.ResourceName][]string{}}
	}
	return g[uid][container]
}

// Parse takes the files' contents by their paths. The device manager has no file until a plugin registers.
func Parse(files map[string][]byte) (*State, error) {
	s := &State{Grants: Grants{}}
	if err := s.readCPUs(files[CPUFile]); err != nil {
		return nil, fmt.Errorf("%s: %w", CPUFile, err)
	}
	if err := s.readMemory(files[MemoryFile]); err != nil {
		return nil, fmt.Errorf("%s: %w", MemoryFile, err)
	}
	if data, exists := files[DeviceFile]; exists {
		if err := s.readDevices(data); err != nil {
			return nil, fmt.Errorf("%s: %w", DeviceFile, err)
		}
	}
	for uid := range s.Grants {
		if uid == "" || strings.ContainsFunc(string(uid), func(r rune) bool { return r <= ' ' || r > '~' || r == ':' }) {
			return nil, fmt.Errorf("%.64q is no pod's UID", uid)
		}
	}
	return s, nil
}

func decode[T any](data []byte, into *T) error {
	if len(data) == 0 || len(data) > MaxSize {
		return fmt.Errorf("it is missing, empty or over %d MiB", MaxSize>>20)
	}
	unknownFields, err := json.UnmarshalStrict(data, into)
	return errors.Join(append(unknownFields, err)...)
}

// readCPUs reads two forms. Since Kubernetes 1.37, the fields are in a string, and their older copies are only for a rollback.
func (s *State) readCPUs(data []byte) error {
	var file cpustate.CPUManagerCheckpoint
	// The checksum tells an empty map from none.
	file.Entries = map[string]map[string]string{}
	if err := decode(data, &file); err != nil {
		return err
	}
	content := cpustate.CPUManagerCheckpointData{PolicyName: file.PolicyName, Entries: file.Entries}
	var err error
	if file.Data == "" {
		err = file.CPUManagerCheckpointV2.VerifyChecksum()
	} else {
		content.Entries = nil
		err = errors.Join(file.VerifyChecksum(), decode([]byte(file.Data), &content))
	}
	if err != nil {
		return err
	}
	if len(content.PodEntries) > 0 {
		return errPodLevel
	}
	s.CPUPolicy = content.PolicyName
	for uid, containers := range content.Entries {
		for container, list := range containers {
			s.Grants.Of(types.UID(uid), container).CPUs, err = parseCPUs(list)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// parseCPUs checks the numbers first, as cpuset.Parse would fill the memory with a range such as 0-9999999999.
func parseCPUs(list string) (cpuset.CPUSet, error) {
	for number := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '-' }) {
		if len(number) > len(fmt.Sprint(maxCPU)) {
			return cpuset.CPUSet{}, fmt.Errorf("%.20q is no CPU", number)
		}
	}
	return cpuset.Parse(list)
}

// readMemory reads the same two forms as readCPUs.
func (s *State) readMemory(data []byte) error {
	var file memorystate.MemoryManagerCheckpoint
	file.Entries = memorystate.ContainerMemoryAssignments{}
	file.MachineState = memorystate.NUMANodeMap{}
	if err := decode(data, &file); err != nil {
		return err
	}
	content := memorystate.MemoryManagerCheckpointData{PolicyName: file.PolicyName, Entries: file.Entries, MachineState: file.MachineState}
	var err error
	if file.Data == "" {
		err = file.MemoryManagerCheckpointV1.VerifyChecksum()
	} else {
		content.Entries = nil
		content.MachineState = nil
		err = errors.Join(file.VerifyChecksum(), decode([]byte(file.Data), &content))
	}
	if err != nil {
		return err
	}
	if len(content.PodEntries) > 0 {
		return errPodLevel
	}
	s.MemoryPolicy = content.PolicyName
	s.Zones = ZonesOf(content.MachineState)
	for uid, containers := range content.Entries {
		for container, blocks := range containers {
			grant := s.Grants.Of(types.UID(uid), container)
			for _, block := range blocks {
				grant.Memory = append(grant.Memory, Block{Resource: block.Type, Size: int64(block.Size), Zones: block.NUMAAffinity})
			}
		}
	}
	return nil
}

func (s *State) readDevices(data []byte) error {
	var file devicestate.Data
	if err := decode(data, &file); err != nil {
		return err
	}
	if err := file.VerifyChecksum(); err != nil {
		return err
	}
	entries, registered := file.GetData()
	for _, entry := range entries {
		grant := s.Grants.Of(types.UID(entry.PodUID), entry.ContainerName)
		grant.Devices[corev1.ResourceName(entry.ResourceName)] = entry.DeviceIDs.Devices().UnsortedList()
	}
	for _, name := range slices.Sorted(maps.Keys(registered)) {
		s.Plugins = append(s.Plugins, corev1.ResourceName(name))
	}
	return nil
}
