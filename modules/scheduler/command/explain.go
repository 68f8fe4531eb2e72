package command

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
)

type explanation struct {
	Pod   string        `json:"pod"`
	Notes []string      `json:"notes,omitempty"`
	Nodes []nodeVerdict `json:"nodes"`
}

type nodeVerdict struct {
	Node   string `json:"node"`
	Fits   bool   `json:"fits"`
	Reason string `json:"reason"`
}

func explainCommand(factory *kubeflags.Factory) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain POD",
		Short: "Say, node by node, whether a pod fits the NUMA zones and why",
		Args:  cobra.ExactArgs(1),
	}
	flags := factory.Bind(cmd)
	cmd.ValidArgsFunction = flags.Names(corev1.SchemeGroupVersion.WithKind("PodList"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := connectAndSnapshot(cmd.Context(), flags)
		if err != nil {
			return err
		}
		namespace, err := flags.Namespace()
		if err != nil {
			return err
		}
		pod := &corev1.Pod{}
		key := client.ObjectKey{Namespace: namespace, Name: strings.TrimPrefix(args[0], "pod/")}
		if err := s.cluster.Get(cmd.Context(), key, pod); err != nil {
			return err
		}
		return kubeflags.Print(flags.Output, cmd.OutOrStdout(), s.explain(pod), explanation.write)
	}
	return cmd
}

func (s *snapshot) explain(pod *corev1.Pod) explanation {
	e := explanation{Pod: pod.Namespace + "/" + pod.Name, Notes: kubelet.WhyUnaligned(pod), Nodes: []nodeVerdict{}}
	if !s.schedules(pod) {
		e.Notes = append(e.Notes, fmt.Sprintf("its schedulerName is %s, so keelson does not place it", pod.Spec.SchedulerName))
	}
	if pod.Spec.NodeName != "" {
		e.Notes = append(e.Notes, fmt.Sprintf("it is bound to %s; the verdicts are for placing it anew", pod.Spec.NodeName))
	}
	loads := s.loadsWithout(pod)
	for i := range s.nodes {
		fits, reason := s.tryOnNode(pod, &s.nodes[i], loads[s.nodes[i].Name])
		e.Nodes = append(e.Nodes, nodeVerdict{Node: s.nodes[i].Name, Fits: fits, Reason: reason})
	}
	return e
}

// loadsWithout sums the other pods, by the name of their node.
func (s *snapshot) loadsWithout(pod *corev1.Pod) map[string]numa.Load {
	loads := map[string]numa.Load{}
	for i := range s.pods {
		if other := &s.pods[i]; other.UID != pod.UID {
			load := loads[other.Spec.NodeName]
			load.Add(other)
			loads[other.Spec.NodeName] = load
		}
	}
	return loads
}

func (s *snapshot) tryOnNode(pod *corev1.Pod, node *corev1.Node, present numa.Load) (fits bool, reason string) {
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
		return false, "the node does not match the pod's node selector or affinity"
	}
	if err := s.tracker.CheckTaints(node.Name, pod); err != nil {
		return false, err.Error()
	}
	load := numa.LoadOf(pod)
	if err := s.tracker.CheckReclaimed(node, pod.UID, load, present); err != nil {
		return false, err.Error()
	}
	var options ledger.FitOptions
	if pod.Spec.NodeName == node.Name {
		// The pod must not be in its own way.
		options.Removed = []*corev1.Pod{pod}
	}
	demand, err := s.tracker.CheckSharedPool(numa.PoolRequest{
		Node:    node.Name,
		UID:     pod.UID,
		Demand:  kubelet.DemandOf(pod),
		Pod:     load,
		Present: present,
		Removed: options.Removed,
	})
	if err != nil {
		return false, err.Error()
	}
	if demand == nil {
		return true, "the pod has nothing to align"
	}
	verdict := s.tracker.Fit(node.Name, demand, options)
	if !verdict.Fits() {
		return false, verdict.Explain(pod)
	}
	if len(verdict.Choices) > 0 {
		return true, "in zone " + describeChoices(verdict)
	}
	if m := s.tracker.Usage(node.Name).Machine; m != nil && m.Dynamic {
		return true, "not aligned: under resourcePluginPolicy dynamic that takes numa_binding"
	}
	return true, "the node aligns nothing that the pod asks for"
}

// describeChoices lists the zones of each way in which the pod may be placed, as in "0 or 0+1".
func describeChoices(verdict *ledger.Verdict) string {
	choices := sets.New[string]()
	for _, steps := range verdict.Choices {
		var zones kubelet.Mask
		for _, step := range steps {
			zones |= step.Zones
		}
		var ids []string
		for zone := range zones.Zones() {
			ids = append(ids, strconv.Itoa(verdict.Machine.Zones[zone].ID))
		}
		choices.Insert(strings.Join(ids, "+"))
	}
	return strings.Join(sets.List(choices), " or ")
}

func (e explanation) write(out io.Writer) error {
	table := printers.GetNewTabWriter(out)
	_, _ = fmt.Fprintf(table, "Pod %s\n", e.Pod)
	for _, note := range e.Notes {
		_, _ = fmt.Fprintf(table, "  Note: %s\n", note)
	}
	_, _ = fmt.Fprintln(table, "\nNODE\tFITS\tWHY")
	for _, v := range e.Nodes {
		fits := "no"
		if v.Fits {
			fits = "yes"
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", v.Node, fits, printers.EscapeTerminal(v.Reason))
	}
	_, _ = fmt.Fprintln(table,
		"\nThis covers zones, node selection and CustomNodeResource taints. The pod's Events cover the other filters.")
	return table.Flush()
}
