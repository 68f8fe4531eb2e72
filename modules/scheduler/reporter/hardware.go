package reporter

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
	"k8s.io/utils/cpuset"

	"github.com/keelson-io/keelson/modules/scheduler/reporter/compose"
)

// sysfs reads small files under /sys/devices/system. It keeps its errors, so that the caller checks once.
type sysfs struct {
	fs.FS
	err error
}

func (s *sysfs) text(format string, args ...any) string {
	content, err := fs.ReadFile(s.FS, fmt.Sprintf(format, args...))
	s.err = cmp.Or(s.err, err)
	return strings.TrimSpace(string(content))
}

func (s *sysfs) list(format string, args ...any) cpuset.CPUSet {
	list, err := cpuset.Parse(s.text(format, args...))
	s.err = cmp.Or(s.err, err)
	return list
}

func (s *sysfs) number(text, format string) (number int64) {
	_, err := fmt.Sscanf(text, format, &number)
	s.err = cmp.Or(s.err, err)
	return number
}

// readZones takes the directory /sys/devices/system, which shows the whole machine even in a container.
func readZones(system fs.FS) ([]compose.Zone, error) {
	s := &sysfs{FS: system}
	if _, err := fs.Stat(system, "node"); errors.Is(err, fs.ErrNotExist) {
		// The kernel was built without NUMA.
		var zone compose.Zone
		zone.Cores, zone.Sockets = s.cores(s.list("cpu/online"))
		return []compose.Zone{zone}, s.err
	}
	ids := s.list("node/online").List()
	var zones []compose.Zone
	for _, id := range ids {
		zone := compose.Zone{ID: id, Distances: map[int]int64{}, Memory: s.memory(id)}
		zone.Cores, zone.Sockets = s.cores(s.list("node/node%d/cpulist", id).Intersection(s.list("cpu/online")))
		distances := strings.Fields(s.text("node/node%d/distance", id))
		for i := range min(len(ids), len(distances)) {
			zone.Distances[ids[i]] = s.number(distances[i], "%d")
		}
		zones = append(zones, zone)
	}
	if s.err != nil || len(zones) == 0 {
		return nil, errors.Join(errors.New("cannot read the NUMA zones from sysfs"), s.err)
	}
	return zones, nil
}

func (s *sysfs) cores(online cpuset.CPUSet) (cores []cpuset.CPUSet, sockets []int) {
	packages := sets.New[int]()
	for _, cpu := range online.List() {
		core := s.list("cpu/cpu%d/topology/thread_siblings_list", cpu)
		if !slices.ContainsFunc(cores, core.Equals) {
			cores = append(cores, core)
			packages.Insert(int(s.number(s.text("cpu/cpu%d/topology/physical_package_id", cpu), "%d")))
		}
	}
	return cores, sets.List(packages)
}

func (s *sysfs) memory(zone int) map[corev1.ResourceName]int64 {
	_, total, _ := strings.Cut(s.text("node/node%d/meminfo", zone), "MemTotal:")
	memory := map[corev1.ResourceName]int64{corev1.ResourceMemory: s.number(total, "%d") << 10}
	// The pattern is valid, and a kernel without hugepages has no such directory.
	dirs, _ := fs.Glob(s.FS, fmt.Sprintf("node/node%d/hugepages/hugepages-*kB", zone))
	for _, dir := range dirs {
		size := s.number(path.Base(dir), "hugepages-%dkB") << 10
		name := corehelper.HugePageResourceName(*resource.NewQuantity(size, resource.BinarySI))
		memory[name] = size * s.number(s.text("%s/nr_hugepages", dir), "%d")
	}
	return memory
}
