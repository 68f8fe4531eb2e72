package command

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// DescribeNode adds the node's zones, and the pods in them.
func DescribeNode(ctx context.Context, cluster module.Cluster, cfg settings.Scheduler, node module.Node, findings *module.Findings) error {
	s, err := takeSnapshotOf(ctx, cluster, cfg, node.Node)
	if err != nil {
		return err
	}
	t := s.topologyOf(node.Name)
	if t.Policy != "" {
		findings.Notef("%s, %s scope", t.Policy, t.Scope)
	}
	if t.Note != "" {
		*findings = append(*findings, module.Finding{Attention: s.malformed[node.Name] != nil, Text: t.Note})
	}
	pods := t.podsByZone()
	for rest := t.Zones; len(rest) > 0; {
		zone := rest[0].Zone
		var uses []string
		for ; len(rest) > 0 && rest[0].Zone == zone; rest = rest[1:] {
			uses = append(uses, fmt.Sprint(rest[0].Resource, " ", rest[0].amounts()))
		}
		findings.Notef("zone %d: %s", zone, strings.Join(uses, ", "))
		if len(pods[zone]) > 0 {
			findings.Notef("pods in zone %d: %s", zone, strings.Join(pods[zone], ", "))
		}
	}
	return nil
}

// PlanDrain adds whether the pods would find other nodes. It places them as the scheduler would, the largest first.
func PlanDrain(ctx context.Context, cluster module.Cluster, cfg settings.Scheduler, drain *module.Drain) error {
	if drain.OnlyTheseNodes || !cluster.Config.Modules.IsEnabled(settings.ModuleName) {
		return nil
	}
	leaving := sets.New[string]()
	var evicted []*corev1.Pod
	for _, node := range drain.Nodes {
		leaving.Insert(node.Name)
		evicted = append(evicted, node.PodsToEvict()...)
	}
	s, err := takeSnapshot(ctx, cluster, cfg, focus{subjects: slices.DeleteFunc(evicted, hasNoController)})
	if err != nil {
		return err
	}
	for _, node := range s.nodes {
		node.Spec.Unschedulable = node.Spec.Unschedulable || leaving.Has(node.Name)
	}
	replaced := slices.DeleteFunc(slices.Clone(s.pods), func(pod *corev1.Pod) bool {
		return !leaving.Has(pod.Spec.NodeName) || !module.Movable(pod) || hasNoController(pod)
	})
	return s.simulate(ctx, replaced, func(simulator *kubescheduler.Simulator) error {
		for _, pod := range replaced {
			simulator.Remove(ctx, pod)
		}
		outcomes := map[string]*rehoming{}
		for name := range leaving {
			outcomes[name] = &rehoming{}
		}
		for _, pod := range kubescheduler.LargestFirst(replaced) {
			to, why, _, err := simulator.Place(ctx, replacementOf(pod))
			if err != nil {
				return fmt.Errorf("place pod %s: %w", module.NameOf(pod), err)
			}
			outcomes[pod.Spec.NodeName].add(pod, to, why, s.schedules(pod))
		}
		for name, outcome := range outcomes {
			outcome.report(drain, name)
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
