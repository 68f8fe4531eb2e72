package command

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/cli-runtime/pkg/printers"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
)

type explanation struct {
	Pod string `json:"pod"`
	// Fits says that some node would take the pod now, and its gang too if it has one.
	Fits   bool          `json:"fits"`
	Cause  string        `json:"cause,omitempty"`
	Advice string        `json:"advice,omitempty"`
	Notes  []string      `json:"notes,omitempty"`
	Groups []nodeGroup   `json:"groups,omitempty"`
	Nodes  []nodeVerdict `json:"nodes"`
}

type nodeVerdict struct {
	Node string `json:"node"`
	Fits bool   `json:"fits"`
	// Plugin is the filter that refuses the node.
	Plugin string `json:"plugin,omitempty"`
	Reason string `json:"reason"`
}

// nodeGroup is the nodes that have the same verdict, but for amounts. Reason is that of the first.
type nodeGroup struct {
	Fits   bool     `json:"fits"`
	Plugin string   `json:"plugin,omitempty"`
	Reason string   `json:"reason"`
	Nodes  []string `json:"nodes"`
}

// groupByReason puts first the nodes that fit, and then those that came nearest: the later a filter, the more a node has passed.
func groupByReason(verdicts []nodeVerdict) (groups []nodeGroup) {
	index := map[string]int{}
	for _, v := range verdicts {
		key := v.Reason
		if v.Plugin == numa.TopologyMatchName {
			// What each zone has free follows the colon.
			key, _, _ = strings.Cut(v.Reason, ":")
		}
		at, known := index[key]
		if !known {
			at = len(groups)
			index[key] = at
			groups = append(groups, nodeGroup{Fits: v.Fits, Plugin: v.Plugin, Reason: v.Reason})
		}
		groups[at].Nodes = append(groups[at].Nodes, v.Node)
	}
	slices.SortStableFunc(groups, func(a, b nodeGroup) int {
		return cmp.Or(cmp.Compare(b.progress(), a.progress()), cmp.Compare(len(b.Nodes), len(a.Nodes)))
	})
	return groups
}

// progress ranks a group by the default order of the filters. One that is not listed comes between the totals and the zones.
func (g nodeGroup) progress() int {
	early := []string{"NodeUnschedulable", "NodeName", "TaintToleration", "NodeAffinity", "NodePorts", "NodeResourcesFit"}
	switch {
	case g.Fits:
		return len(early) + 2
	case g.Plugin == numa.TopologyMatchName:
		return len(early) + 1
	case slices.Contains(early, g.Plugin):
		return slices.Index(early, g.Plugin)
	default:
		return len(early)
	}
}

// adviceFor goes by the text, as that is all that a pod's own status has. The first entry that matches is the one nearest to a cure.
func adviceFor(cause string) string {
	for _, entry := range []struct{ says, advice string }{
		{"scheduler is switched off", "Set modules.scheduler.enabled, or give the pod another schedulerName."},
		{"schedulerName is", "Set schedulerName to one of keelson's profiles, or add a profile of that name under modules.scheduler.profiles."},
		{"has not tried it yet", `If that lasts, "keelson status" says whether the scheduler runs.`},
		{"scheduling gates", "Whatever set spec.schedulingGates must remove them. Kueue does so when it admits the workload."},
		{"does not exist, or", "Create the PodGroup, or take the group off the pod."},
		{"members, and only", "Create the other members, or lower the PodGroup's minimum."},
		{"which keelson does not support", "Create the PodGroup without that field."},
		{"are kept for", "Wait for the older gang to start, or delete that one."},
		{numa.OversizedNote, `Make its containers smaller than a zone, which "keelson topology" shows, or add nodes with larger zones.`},
		{"members at once", `Make room for the whole gang, or lower the PodGroup's minimum. "keelson capacity" says how many such pods fit.`},
		{"minResources", "Wait for room, add nodes, or lower the PodGroup's minResources."},
		{"cannot align", `Free a zone ("keelson capacity -f" says which pods to move), add a node (scaleUp does), or make the pod smaller.`},
		{"no topology report", "Set the chart's reporter.enabled, or select the nodes with numa.unconstrainedNodes."},
		{"topology report", `"keelson status" names the reports that need attention.`},
		{"laim", "Create the claim, or see its Events for why it is not bound."},
		{"olume", "The pod's volumes must be reachable from a node that has room. Add such a node, or move the volumes."},
		{"anti-affinity", "Add nodes, or relax the anti-affinity of the pod or of those that it conflicts with."},
		{"pod affinity", "Start the pods that it must be near, or relax its podAffinity."},
		{"topology spread", "Add room where the pods are fewest, or relax topologySpreadConstraints."},
		{"Insufficient", "Add nodes that have the resource, free some, or lower the pod's requests."},
		{"Too many pods", "Add nodes, or raise the kubelets' maxPods."},
		{"free ports", "Add nodes, or give the pod another hostPort."},
		{"node affinity", "Correct the pod's nodeSelector or nodeAffinity, or label a node to match."},
		{"tied to other nodes", "Correct the pod's nodeAffinity, or add the node that it names."},
		{"taint", `Add a toleration, or remove the taint. "keelson nodes describe NODE" says why a node has one.`},
		{"unschedulable", "Uncordon a node."},
	} {
		if strings.Contains(cause, entry.says) {
			return entry.advice
		}
	}
	return ""
}

func (e explanation) write(out io.Writer) error {
	table := printers.GetNewTabWriter(out)
	switch {
	case e.Cause == "":
		_, _ = fmt.Fprintf(table, "Pod %s fits.\n", e.Pod)
	case e.Fits:
		_, _ = fmt.Fprintf(table, "Pod %s: %s\n", e.Pod, printers.EscapeTerminal(e.Cause))
	default:
		_, _ = fmt.Fprintf(table, "Pod %s cannot be placed: %s\n", e.Pod, printers.EscapeTerminal(e.Cause))
	}
	if e.Advice != "" {
		_, _ = fmt.Fprintf(table, "  What to do: %s\n", e.Advice)
	}
	for _, note := range e.Notes {
		_, _ = fmt.Fprintf(table, "  Note: %s\n", printers.EscapeTerminal(note))
	}
	if len(e.Groups) > 0 {
		_, _ = fmt.Fprintln(table, "\nNODES\tFITS\tWHY\tWHICH")
	}
	for _, g := range e.Groups {
		fits := "no"
		if g.Fits {
			fits = "yes"
		}
		_, _ = fmt.Fprintf(table, "%d\t%s\t%s\t%s\n", len(g.Nodes), fits, printers.EscapeTerminal(g.Reason), module.TruncatedList(g.Nodes))
	}
	return table.Flush()
}
