package command

import (
	"context"
	"slices"
	"time"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/lifecycle/controller"
	"github.com/keelson-io/keelson/modules/lifecycle/handler"
	"github.com/keelson-io/keelson/modules/lifecycle/health"
	"github.com/keelson-io/keelson/modules/lifecycle/owned"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
)

// nodeReport is lifecycle's view of one node.
type nodeReport struct {
	Agents []health.AgentReport `json:"agents,omitempty"`
	// Taints are those that keelson has on the Node and on its CustomNodeResource.
	Taints []string `json:"taints,omitempty"`
}

// reportNodes makes the decision that the controller would make, and changes nothing. The result
// is keyed by node name. all must be every node of the cluster, because the safety limits count them.
func reportNodes(
	ctx context.Context, from client.Reader, cfg settings.Lifecycle, all []corev1.Node, now time.Time,
) (map[string]nodeReport, error) {
	agents, err := health.NewAgents(cfg, handler.NewHandlers())
	if err != nil {
		return nil, err
	}
	statuses, err := controller.Observe(ctx, from, agents, all, nil)
	// A user who may not read other namespaces is not told that a taint is lifted for a moment.
	if err != nil && (statuses == nil || !apierrors.IsForbidden(err)) {
		return nil, err
	}
	cnrTaints, err := listCNRTaints(ctx, from)
	if err != nil {
		return nil, err
	}
	decision := health.Decide(cfg, statuses, nil, now)
	reports := map[string]nodeReport{}
	for _, node := range decision.Nodes {
		waiting, err := agentsWithPodsToEvict(ctx, from, agents, node)
		if err != nil {
			return nil, err
		}
		report := nodeReport{Taints: slices.Concat(owned.Taints(node.Node), cnrTaints[node.Node.Name])}
		for _, agent := range node.Agents {
			opts := health.ReportOptions{DryRun: cfg.DryRun, NothingToEvict: !slices.Contains(waiting, agent.Agent)}
			report.Agents = append(report.Agents, agent.Report(node.Node, opts))
		}
		reports[node.Node.Name] = report
	}
	return reports, nil
}

// listCNRTaints returns keelson's taints on each CustomNodeResource, by name.
func listCNRTaints(ctx context.Context, from client.Reader) (map[string][]string, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(katalyst.SchemeGroupVersion.WithKind("CustomNodeResourceList"))
	if err := from.List(ctx, list); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	taints := map[string][]string{}
	for i := range list.Items {
		taints[list.Items[i].Name] = owned.Taints(&list.Items[i])
	}
	return taints, nil
}

// agentsWithPodsToEvict returns the agents for which a pod of the node is still due for eviction.
func agentsWithPodsToEvict(
	ctx context.Context, from client.Reader, agents []*health.Agent, node health.NodeDecision,
) ([]*health.Agent, error) {
	if !node.EvictionDue() {
		return nil, nil
	}
	pods, err := controller.ListPodsOn(ctx, from, node.Node.Name)
	// A user who may not list every namespace's pods is told that eviction is due.
	if apierrors.IsForbidden(err) {
		return agents, nil
	}
	if err != nil {
		return nil, err
	}
	var waiting []*health.Agent
	for _, candidate := range node.Candidates(agents, node.Node, pods) {
		if !candidate.ToleratesTaint {
			waiting = append(waiting, candidate.Status.Agent)
		}
	}
	return waiting, nil
}
