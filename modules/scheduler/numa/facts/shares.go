package facts

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// groupKey stands where a resource's name does. No resource that a kubelet aligns can have this name.
const groupKey = "group"

// Shares is each pod's part of a zone, by the UID that the kubelet knows it by. As text, it
// is "UID:cpu=2,memory=1073741824,group=0+1 UID:cpu=1". JSON in a string would take twice the room.
type Shares map[types.UID]Share

// Share is one pod's part of a zone.
type Share struct {
	// Amounts counts whole CPUs, bytes and devices.
	Amounts map[corev1.ResourceName]int64
	// Group has the ids of the zones that the pod's memory here spans. It is empty if that is just this one.
	Group []int
}

// Add adds to a pod's amount of a resource.
func (s Shares) Add(uid types.UID, name corev1.ResourceName, amount int64) {
	if amount == 0 {
		return
	}
	share := s[uid]
	if share.Amounts == nil {
		share.Amounts = map[corev1.ResourceName]int64{}
	}
	share.Amounts[name] += amount
	s[uid] = share
}

// SetGroup notes that a pod's memory spans several zones.
func (s Shares) SetGroup(uid types.UID, zones []int) {
	s[uid] = Share{Amounts: s[uid].Amounts, Group: zones}
}

// Total sums a resource over the pods.
func (s Shares) Total(name corev1.ResourceName) (total int64) {
	for _, share := range s {
		total += share.Amounts[name]
	}
	return total
}

func (s Shares) String() string {
	var pods []string
	for _, uid := range slices.Sorted(maps.Keys(s)) {
		var fields []string
		for _, name := range slices.Sorted(maps.Keys(s[uid].Amounts)) {
			fields = append(fields, fmt.Sprintf("%s=%d", name, s[uid].Amounts[name]))
		}
		var group []string
		for _, zone := range s[uid].Group {
			group = append(group, strconv.Itoa(zone))
		}
		if len(group) > 0 {
			fields = append(fields, groupKey+"="+strings.Join(group, "+"))
		}
		pods = append(pods, string(uid)+":"+strings.Join(fields, ","))
	}
	return strings.Join(pods, " ")
}

// maxPods bounds the work on one list. A kubelet runs 110 pods by default.
const maxPods = 4096

func parseShares(text string) (Shares, error) {
	pods := strings.Fields(text)
	if len(pods) > maxPods {
		return nil, fmt.Errorf("it lists %d pods, more than the limit of %d", len(pods), maxPods)
	}
	shares := Shares{}
	for _, pod := range pods {
		uid, fields, _ := strings.Cut(pod, ":")
		for field := range strings.SplitSeq(fields, ",") {
			if err := shares.readField(types.UID(uid), field); err != nil {
				return nil, fmt.Errorf("pod %.64q: %w", uid, err)
			}
		}
	}
	return shares, nil
}

func (s Shares) readField(uid types.UID, field string) error {
	name, value, _ := strings.Cut(field, "=")
	if name != groupKey {
		// With 48 bits each, the sums cannot overflow.
		amount, err := strconv.ParseUint(value, 10, 48)
		if s[uid].Amounts[corev1.ResourceName(name)] > 0 {
			return fmt.Errorf("%.64q is listed twice", name)
		}
		s.Add(uid, corev1.ResourceName(name), int64(amount))
		return err
	}
	var zones []int
	for id := range strings.SplitSeq(value, "+") {
		zone, err := strconv.Atoi(id)
		if err != nil {
			return err
		}
		zones = append(zones, zone)
	}
	s.SetGroup(uid, zones)
	return nil
}
