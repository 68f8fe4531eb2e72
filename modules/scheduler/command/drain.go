package command

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// PlanDrain adds whether the pods would find other nodes. It places them as the scheduler would, the largest first.
func PlanDrain(ctx context.Context, cluster module.Cluster, cfg settings.Scheduler, drain *module.Drain) error {
	if drain.OnlyTheseNodes || !cluster.Config.Modules.IsEnabled(settings.ModuleName) {
		return nil
	}
	var evicted []*corev1.Pod
	for _, node := range drain.Nodes {
		evicted = append(evicted, node.PodsToEvict()...)
	}
	f := focus{subjects: slices.DeleteFunc(evicted, hasNoController), drained: drain.Nodes}

	// One node's pods mostly fit a few others, and then the rest of the cluster need not be read.
	if len(drain.Nodes) == 1 && !slices.ContainsFunc(f.subjects, dependsOnOtherNodes) {
		nodes, err := cluster.Nodes(ctx, labels.Everything())
		if err != nil {
			return err
		}
		drained := drain.Nodes[0].Node
		sample, err := takeSnapshotOf(ctx, cluster, cfg, f, peersOf(drained, nodes)...)
		if err != nil {
			return err
		}
		outcomes, err := sample.rehome(ctx, f)
		if err != nil {
			return err
		}
		if outcome := outcomes[drained.Name]; len(outcome.homeless) == 0 && !sample.profiles.SpreadByOwner {
			outcome.report(drain, drained.Name)
			return nil
		}
	}

	whole, err := takeSnapshot(ctx, cluster, cfg, f)
	if err != nil {
		return err
	}
	outcomes, err := whole.rehome(ctx, f)
	for name, outcome := range outcomes {
		outcome.report(drain, name)
	}
	return err
}

// rehome returns what becomes of the subjects of each drained node.
func (s *snapshot) rehome(ctx context.Context, f focus) (map[string]*rehoming, error) {
	outcomes := map[string]*rehoming{}
	for _, node := range f.drained {
		outcomes[node.Name] = &rehoming{}
	}
	for _, node := range s.nodes {
		node.Spec.Unschedulable = node.Spec.Unschedulable || outcomes[node.Name] != nil
	}
	return outcomes, s.simulate(ctx, f.subjects, func(simulator *kubescheduler.Simulator) error {
		for _, pod := range kubescheduler.LargestFirst(f.subjects) {
			to, why, _, err := simulator.Place(ctx, replacementOf(pod))
			if err != nil {
				return fmt.Errorf("place pod %s: %w", module.NameOf(pod), err)
			}
			outcomes[pod.Spec.NodeName].add(pod, to, why, s.schedules(pod))
		}
		return nil
	})
}

// replacementOf lacks the claims that are made anew for each pod. The old pod's would tie it to the old node.
func replacementOf(pod *corev1.Pod) *corev1.Pod {
	replacement := *pod
	spec := &replacement.Spec
	spec.Volumes = slices.DeleteFunc(slices.Clone(spec.Volumes), func(v corev1.Volume) bool { return v.Ephemeral != nil })
	spec.ResourceClaims = slices.DeleteFunc(slices.Clone(spec.ResourceClaims), func(c corev1.PodResourceClaim) bool {
		return c.ResourceClaimTemplateName != nil
	})
	return &replacement
}

func hasNoController(pod *corev1.Pod) bool { return metav1.GetControllerOfNoCopy(pod) == nil }

// rehoming is what becomes of the replacements of one node's pods.
type rehoming struct {
	pinned, blind, homeless []string
	// why is the reason of the first that finds no node.
	why string
}

func (r *rehoming) add(pod *corev1.Pod, node, why string, ours bool) {
	name := module.NameOf(pod)
	switch {
	case node == "":
		if len(r.homeless) == 0 {
			r.why = why
		}
		r.homeless = append(r.homeless, name)
	case kubelet.DemandOf(pod) == nil:
	case ours:
		r.pinned = append(r.pinned, name)
	default:
		r.blind = append(r.blind, name)
	}
}

func (r *rehoming) report(drain *module.Drain, node string) {
	if len(r.homeless) > 0 {
		text := fmt.Sprintf("%d pod(s) would find no node: %s. For the first, %s", len(r.homeless), module.TruncatedList(r.homeless), r.why)
		drain.Add(node, module.Effect{Severity: module.Harms, Text: text, Weight: len(r.homeless)})
	}
	if len(r.pinned) > 0 {
		drain.Addf(node, module.Harmless, "%d pinned pod(s) fit the zones of other nodes", len(r.pinned))
	}
	if len(r.blind) > 0 {
		drain.Addf(node, module.Harmless, "%d pinned pod(s) fit elsewhere, but their scheduler does not look at zones, so a kubelet may reject them: %s",
			len(r.blind), module.TruncatedList(r.blind))
	}
}
