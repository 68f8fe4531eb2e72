package command

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// largeFleet is from how many nodes on "keelson topology" sums up, in place of drawing each.
const largeFleet = 21

type resourceSum struct {
	zones, emptyZones, fullZones       int
	allocatable, free, mostFreeInAZone int64
}

// writeFleet counts as free only what is sure to be.
func writeFleet(nodes []nodeTopology, out io.Writer) error {
	kinds := map[string]int{}
	sums := map[corev1.ResourceName]resourceSum{}
	for _, node := range nodes {
		kind := node.Note
		if node.Policy != "" {
			kind = fmt.Sprintf("%s, %s scope", node.Policy, node.Scope)
		}
		kinds[kind]++
		for _, zone := range node.Zones {
			sum := sums[zone.Resource]
			free := zone.Allocatable - zone.UsedAtMost
			sum.zones++
			sum.allocatable += zone.Allocatable
			sum.free += free
			sum.mostFreeInAZone = max(sum.mostFreeInAZone, free)
			switch free {
			case zone.Allocatable:
				sum.emptyZones++
			case 0:
				sum.fullZones++
			}
			sums[zone.Resource] = sum
		}
	}
	table := printers.GetNewTabWriter(out)
	_, _ = fmt.Fprintln(table, "NODES\tKIND")
	for _, kind := range slices.SortedFunc(maps.Keys(kinds), func(a, b string) int { return cmp.Or(kinds[b]-kinds[a], cmp.Compare(a, b)) }) {
		_, _ = fmt.Fprintf(table, "%d\t%s\n", kinds[kind], printers.EscapeTerminal(kind))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	table = printers.GetNewTabWriter(out)
	_, _ = fmt.Fprintln(table, "\nRESOURCE\tFREE\tOF\tMOST FREE IN A ZONE\tZONES\tEMPTY\tFULL")
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		sum := sums[name]
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%d\t%d\n", printers.EscapeTerminal(string(name)), kubelet.Format(name, sum.free),
			kubelet.Format(name, sum.allocatable), kubelet.Format(name, sum.mostFreeInAZone), sum.zones, sum.emptyZones, sum.fullZones)
	}
	_, _ = fmt.Fprintln(table, "\nTo see zones, name a node, select some with -l, or pass --each.")
	return table.Flush()
}
