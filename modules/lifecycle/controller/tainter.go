package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/lifecycle/health"
	"github.com/keelson-io/keelson/modules/lifecycle/owned"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/crd"
)

var errNoCNR = errors.New("the node has no CustomNodeResource")

// tainter is the one place in the daemon that writes records and taints.
type tainter struct {
	client   client.Client
	cnrs     *crd.Kind
	reporter *reporter
	dryRun   bool
	// dryRunRecords stands in for the Nodes' annotations during a dry run.
	dryRunRecords map[types.UID]health.Records
	// replaced has the version that our last patch of a Node replaced, until the cache shows a later one.
	replaced map[types.UID]string
}

func newTainter(cfg settings.Lifecycle, c clients.Cached, cnrs *crd.Kind, reporter *reporter) *tainter {
	return &tainter{client: c, cnrs: cnrs, reporter: reporter, dryRun: cfg.DryRun, replaced: map[types.UID]string{}}
}

// overlayDryRunRecords gives copies of the nodes the records that a dry run did not write,
// and forgets the records of nodes that have gone.
func (t *tainter) overlayDryRunRecords(all []corev1.Node) {
	kept := map[types.UID]health.Records{}
	for i := range all {
		if records, found := t.dryRunRecords[all[i].UID]; found {
			kept[all[i].UID] = records
			health.WriteRecords(&all[i], records)
		}
	}
	t.dryRunRecords = kept
}

// forgetCaughtUp drops the versions that the cache no longer shows.
func (t *tainter) forgetCaughtUp(all []corev1.Node) {
	still := map[types.UID]string{}
	for i := range all {
		if t.isBehind(&all[i]) {
			still[all[i].UID] = all[i].ResourceVersion
		}
	}
	t.replaced = still
}

// isBehind reports whether a cached Node lacks our last patch. A decision that rests on it may need no patch of
// the Node, and so meet no conflict, and yet take away the taint that we have just put on the CustomNodeResource.
func (t *tainter) isBehind(node *corev1.Node) bool {
	version, found := t.replaced[node.UID]
	return found && version == node.ResourceVersion
}

// applyToNode comes before applyToCNR, so that no taint is ever in place without its record.
func (t *tainter) applyToNode(ctx context.Context, node health.NodeDecision) error {
	if t.dryRun {
		t.applyDryRun(node)
		return nil
	}
	if err := t.patchNode(ctx, node, desiredTaintsOf(node)); err != nil {
		return fmt.Errorf("patch the Node: %w", err)
	}
	return nil
}

func (t *tainter) applyToCNR(ctx context.Context, node health.NodeDecision) error {
	if t.dryRun {
		return nil
	}
	if err := t.patchCNR(ctx, node, desiredTaintsOf(node)); err != nil {
		return fmt.Errorf("patch the CustomNodeResource: %w", err)
	}
	return nil
}

func (t *tainter) applyDryRun(node health.NodeDecision) {
	records := node.Records()
	t.dryRunRecords[node.Node.UID] = records
	for _, agent := range node.Agents {
		if agent.Taint && !node.Stored[agent.Agent.Name].Tainted {
			t.reporter.wouldTaint(node.Node, taintReason(agent))
		}
	}
	for name, stored := range node.Stored {
		if stored.Tainted && !records[name].Tainted {
			t.reporter.wouldUntaint(node.Node, name)
		}
	}
}

func (t *tainter) patchNode(ctx context.Context, node health.NodeDecision, want desiredTaints) error {
	edited, changes := owned.WithNodeTaints(node.Node, want.onNode)
	health.WriteRecords(edited, node.Records())
	lifted := node.StartupTaintsToLift()
	edited.Spec.Taints = slices.DeleteFunc(edited.Spec.Taints, func(taint corev1.Taint) bool { return slices.Contains(lifted, taint.Key) })
	sameTaints := slices.EqualFunc(edited.Spec.Taints, node.Node.Spec.Taints, func(a, b corev1.Taint) bool {
		return a.MatchTaint(&b) && a.Value == b.Value
	})
	if sameTaints && maps.Equal(edited.Annotations, node.Node.Annotations) {
		return nil
	}
	// The answer is decoded into the object, so it must share nothing with the decision's.
	patched := edited.DeepCopy()
	if err := t.client.Patch(ctx, patched, clients.MergeFromWithOptimisticLock(node.Node)); err != nil {
		return err
	}
	if patched.ResourceVersion != node.Node.ResourceVersion {
		t.replaced[node.Node.UID] = node.Node.ResourceVersion
	}
	t.report(node, node.Node, changes, want)
	for _, key := range lifted {
		t.reporter.opened(node.Node, key)
	}
	for _, agent := range node.Agents {
		if agent.Record.Tainted && agent.TaintBlocksAgent {
			t.reporter.taintWithheld(node.Node, agent.Agent.Name)
		}
	}
	return nil
}

func (t *tainter) patchCNR(ctx context.Context, node health.NodeDecision, want desiredTaints) error {
	cnr, err := t.cachedCNR(ctx, node.Node.Name)
	if err != nil {
		return err
	}
	if cnr == nil {
		if len(want.onCNR) == 0 {
			return nil
		}
		t.reporter.cannotTaint(node.Node, want.reasonFor(owned.CNRTaintID(want.onCNR[0])))
		return errNoCNR
	}
	changes, err := SetCNRTaints(ctx, t.client, cnr, want.onCNR)
	if err != nil {
		return err
	}
	t.report(node, cnr, changes, want)
	return nil
}

// cachedCNR returns nil if the node has no CustomNodeResource. The result must not be changed: a
// status can be large and every pass looks at every node, so it shares its data with the cache.
func (t *tainter) cachedCNR(ctx context.Context, name string) (*nodes.CustomNodeResource, error) {
	if !t.cnrs.Installed() {
		return nil, nil
	}
	cnr := &nodes.CustomNodeResource{}
	if err := t.client.Get(ctx, client.ObjectKey{Name: name}, cnr, client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return cnr, nil
}

func (t *tainter) report(node health.NodeDecision, patched client.Object, changes owned.TaintChanges, want desiredTaints) {
	for _, id := range changes.Added {
		t.reporter.tainted(node.Node, patched, id, want.reasonFor(id))
	}
	for _, id := range changes.Removed {
		t.reporter.untainted(node.Node, patched, id, untaintReason(node))
	}
}

// desiredTaints is what the handlers of all of a node's agents ask for.
type desiredTaints struct {
	onNode []corev1.Taint
	onCNR  []katalyst.Taint
	// reasons is keyed by taint ID. Several agents may ask for the same taint.
	reasons map[string][]string
}

func desiredTaintsOf(node health.NodeDecision) desiredTaints {
	want := desiredTaints{reasons: map[string][]string{}}
	for _, agent := range node.Agents {
		if !agent.Taint {
			continue
		}
		asked := agent.Agent.Taints(node.Node)
		for _, taint := range asked.NodeTaints {
			id := owned.NodeTaintID(taint)
			want.onNode = append(want.onNode, taint)
			want.reasons[id] = append(want.reasons[id], taintReason(agent))
		}
		for _, taint := range asked.Taints {
			id := owned.CNRTaintID(taint)
			want.onCNR = append(want.onCNR, taint)
			want.reasons[id] = append(want.reasons[id], taintReason(agent))
		}
	}
	return want
}

func (d desiredTaints) reasonFor(id string) string { return strings.Join(d.reasons[id], "; ") }

func taintReason(agent health.AgentDecision) string {
	if agent.State == health.Recovering {
		return fmt.Sprintf("agent %s has not yet worked for recoverAfter", agent.Agent.Name)
	}
	return fmt.Sprintf("agent %s is unhealthy: %s", agent.Agent.Name, agent.Cause)
}

// untaintReason says what has become of each agent that had a taint and no longer asks for one.
func untaintReason(node health.NodeDecision) string {
	var reasons []string
	for _, name := range slices.Sorted(maps.Keys(node.Stored)) {
		if !node.Stored[name].Tainted {
			continue
		}
		i := slices.IndexFunc(node.Agents, func(a health.AgentDecision) bool { return a.Agent.Name == name })
		switch {
		case i < 0:
			reasons = append(reasons, "the node is no longer in the scope of agent "+name)
		case node.Agents[i].State == health.Healthy:
			reasons = append(reasons, "agent "+name+" has recovered")
		case node.Agents[i].TaintBlocksAgent:
			reasons = append(reasons, "the taint would keep out the next pod of agent "+name)
		case node.Agents[i].Open:
			reasons = append(reasons, "the taint keeps out the next pod of DaemonSet "+node.Agents[i].KeptOut+", which a repair may need")
		}
	}
	// The record may have been removed by an earlier pass, whose patch of the CustomNodeResource failed.
	if len(reasons) == 0 {
		return "no unhealthy agent asks for it"
	}
	return strings.Join(reasons, "; ")
}
