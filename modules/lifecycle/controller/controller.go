// Package controller carries out what package health decides: it stores the records, taints nodes, evicts pods and repairs agents.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/fx"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/lifecycle/handler"
	"github.com/keelson-io/keelson/modules/lifecycle/health"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/informers"
)

const (
	// retryAfter is the wait after a failed request, and between looks at a failed informer.
	retryAfter = time.Second
	// catchUpTime is how long the controller waits after it last saw an informer fail. An informer
	// counts as working once it has received a new list, which is a moment before its cache holds that.
	catchUpTime = 3 * time.Second
)

// Module runs the controller on the leader.
func Module() fx.Option {
	return fx.Options(
		fx.Provide(fx.Private,
			handler.NewHandlers, health.NewAgents, newReporter, newProbes, newTainter, newEvictor, newRepairer, newReconciler,
		),
		fx.Invoke(register),
	)
}

// reconciler makes one pass over the whole cluster for each change and each deadline,
// because the safety limits count every node.
type reconciler struct {
	settings  settings.Lifecycle
	agents    []*health.Agent
	nodes     nodes.Reader
	informers *informers.View
	clock     clock.PassiveClock
	probes    *probes
	tainter   *tainter
	evictor   *evictor
	repairer  *repairer
	reporter  *reporter

	taintLimiter *rate.Limiter
	memory       *health.Memory
	pausedUntil  time.Time
}

type reconcilerParams struct {
	fx.In
	Settings  settings.Lifecycle
	Agents    []*health.Agent
	Nodes     nodes.Reader
	Informers *informers.View
	Clock     clock.WithTicker
	Probes    *probes
	Tainter   *tainter
	Evictor   *evictor
	Repairer  *repairer
	Reporter  *reporter
}

func newReconciler(p reconcilerParams) *reconciler {
	return &reconciler{
		settings:     p.Settings,
		agents:       p.Agents,
		nodes:        p.Nodes,
		informers:    p.Informers,
		clock:        p.Clock,
		probes:       p.Probes,
		tainter:      p.Tainter,
		evictor:      p.Evictor,
		repairer:     p.Repairer,
		reporter:     p.Reporter,
		taintLimiter: rate.NewLimiter(rate.Limit(p.Settings.TaintsPerSecond), 1),
	}
}

func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	// The module's health says which informer has failed, so this is not logged again here.
	if r.informers.Stale() != nil {
		r.pausedUntil = r.clock.Now().Add(catchUpTime)
	}
	if r.clock.Now().Before(r.pausedUntil) {
		return reconcile.Result{RequeueAfter: retryAfter}, nil
	}

	all, err := r.nodes.List(ctx, metav1.ListOptions{})
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("list nodes: %w", err)
	}
	r.tainter.overlayDryRunRecords(all.Items)
	r.tainter.forgetCaughtUp(all.Items)
	statuses, err := Observe(ctx, r.informers, r.agents, all.Items, r.probes.results())
	if err != nil {
		return reconcile.Result{}, err
	}
	now := r.clock.Now().UTC().Truncate(time.Millisecond)
	decision := health.Decide(r.settings, statuses, r.memory, now)
	r.memory = decision.Memory
	r.reporter.reportDecision(decision)

	next := &nextPass{}
	next.by(decision.NextDeadline)
	dueForEviction := r.applyTaints(ctx, decision, now, next)
	r.evictor.forgetUntainted(decision.Nodes)
	r.evictor.run(ctx, dueForEviction, next)
	return next.result(r.clock.Now()), nil
}

// applyTaints writes each node's records and taints. It returns the nodes to evict from,
// which leave out any node whose taints could not be written.
func (r *reconciler) applyTaints(
	ctx context.Context, decision health.Decision, now time.Time, next *nextPass,
) []health.NodeDecision {
	var dueForEviction []health.NodeDecision
	for _, node := range decision.Nodes {
		if r.tainter.isBehind(node.Node) {
			next.by(now.Add(retryAfter))
			continue
		}
		if node.HasNewTaint() {
			allowed := r.taintLimiter.AllowN(now, 1)
			if !allowed {
				node = node.WithoutNewTaints()
				next.by(nextToken(r.taintLimiter, now))
			}
		}
		// A restart is an eviction, and shares their rate.
		if node.RestartDue() && !r.evictor.limiter.AllowN(now, 1) {
			node = node.WithoutRestarts()
			next.by(nextToken(r.evictor.limiter, now))
		}
		err := r.tainter.applyToNode(ctx, node)
		if err == nil {
			// The Node has counted the restart by now, so a failure with the CustomNodeResource must not prevent it.
			cnrErr := r.tainter.applyToCNR(ctx, node)
			err = cmp.Or(r.repairer.apply(ctx, node, now), cnrErr)
		}
		switch {
		case errors.Is(err, errNoCNR):
			// The creation of a CustomNodeResource starts a pass, so there is no need to poll.
		case err != nil:
			// Returning the error would put every other node's deadline on a back-off.
			logFailure(ctx, node, err)
			next.by(now.Add(retryAfter))
		case node.EvictionDue():
			dueForEviction = append(dueForEviction, node)
		}
	}
	return dueForEviction
}

// logFailure leaves out the errors that only mean that the cache was behind.
func logFailure(ctx context.Context, node health.NodeDecision, err error) {
	if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		ctrllog.FromContext(ctx).Error(err, "Cannot act on the node; trying again", "node", node.Node.Name)
	}
}
