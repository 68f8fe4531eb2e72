package command

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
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
		s, err := surveyWith(cmd.Context(), flags)
		if err != nil {
			return err
		}
		namespace, err := flags.Namespace()
		if err != nil {
			return err
		}
		pod := &corev1.Pod{}
		if err := s.client.Get(cmd.Context(), client.ObjectKey{Namespace: namespace, Name: strings.TrimPrefix(args[0], "pod/")}, pod); err != nil {
			return err
		}
		return kubeflags.Print(flags.Output, cmd.OutOrStdout(), s.explain(pod), explanation.write)
	}
	return cmd
}

func (s *survey) explain(pod *corev1.Pod) explanation {
	e := explanation{Pod: pod.Namespace + "/" + pod.Name, Notes: kubelet.Unaligned(pod), Nodes: []nodeVerdict{}}
	if _, ours := s.profiles.Scoring[pod.Spec.SchedulerName]; !ours {
		e.Notes = append(e.Notes, fmt.Sprintf("its schedulerName is %s, so keelson does not place it", pod.Spec.SchedulerName))
	}
	if pod.Spec.NodeName != "" {
		e.Notes = append(e.Notes, fmt.Sprintf("it is bound to %s; the verdicts are for placing it anew", pod.Spec.NodeName))
	}
	for i := range s.nodes {
		e.Nodes = append(e.Nodes, s.judge(pod, &s.nodes[i]))
	}
	return e
}

func (s *survey) judge(pod *corev1.Pod, node *corev1.Node) nodeVerdict {
	refuse := func(why string) nodeVerdict { return nodeVerdict{node.Name, false, why} }
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
		return refuse("the node does not match the pod's node selector or affinity")
	}
	if taint := s.tracker.Repels(node.Name, pod); taint != "" {
		return refuse(taint)
	}
	demand := kubelet.DemandOf(pod)
	if demand == nil {
		return nodeVerdict{node.Name, true, "the pod has nothing to align"}
	}
	var change ledger.Change
	if pod.Spec.NodeName == node.Name {
		change.Removed = []*corev1.Pod{pod}
	}
	v := s.tracker.Fit(node.Name, demand, change)
	if !v.Fits() {
		return refuse(v.Explain(pod))
	}
	var choices []string
	for _, steps := range v.Choices {
		var zones kubelet.Mask
		for _, step := range steps {
			zones |= step.Zones
		}
		var ids []string
		for zone := range zones.Zones() {
			ids = append(ids, fmt.Sprint(v.Machine.Zones[zone].ID))
		}
		choices = append(choices, strings.Join(ids, "+"))
	}
	if len(choices) > 0 {
		return nodeVerdict{node.Name, true, "in zone " + strings.Join(slices.Compact(slices.Sorted(slices.Values(choices))), " or ")}
	}
	if m, _, _ := s.tracker.Usage(node.Name); m != nil && m.Dynamic {
		return nodeVerdict{node.Name, true, "not aligned: under resourcePluginPolicy dynamic that takes dedicated_cores with numa_binding"}
	}
	return nodeVerdict{node.Name, true, "the node aligns nothing that the pod asks for"}
}

func (e explanation) write(out io.Writer) error {
	table := printers.GetNewTabWriter(out)
	_, _ = fmt.Fprintf(table, "Pod %s\n", e.Pod)
	for _, note := range e.Notes {
		_, _ = fmt.Fprintf(table, "  Note: %s\n", note)
	}
	_, _ = fmt.Fprintln(table, "\nNODE\tFITS\tWHY")
	for _, v := range e.Nodes {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", v.Node, map[bool]string{true: "yes", false: "no"}[v.Fits], printers.EscapeTerminal(v.Reason))
	}
	_, _ = fmt.Fprintln(table, "\nThis covers zones, node selection and CustomNodeResource taints. The pod's Events cover the other filters.")
	return table.Flush()
}
