// Package controller reconciles RemoteShuffleServices. It reads the cluster, polls Uniffle, lets the packages drain
// and rollout decide, and writes the result. reconciler.sync shows the order of those steps.
package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/fx"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/platform/actionlog"
	"github.com/keelson-io/keelson/modules/platform/children"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/crd"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/karpenter"
	"github.com/keelson-io/keelson/modules/shuffle/lookup"
	"github.com/keelson-io/keelson/modules/shuffle/settings"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// conflictRetry is how soon a pass is repeated after it has written from a stale read.
const conflictRetry = 100 * time.Millisecond

// Module wires the controller.
func Module() fx.Option {
	return fx.Options(fx.Provide(fx.Private, newMetrics, newReconciler), fx.Invoke(register, registerUntainter))
}

type reconciler struct {
	client   client.Client
	live     client.Reader
	services *crd.Kind
	children *children.Writer
	// workloads writes the StatefulSet and the Deployments. It logs nothing, because the reconciler can say why they changed.
	workloads *children.Writer
	uniffle   *uniffle.Client
	operator  *lookup.OperatorDetector
	events    events.EventRecorder
	actions   actionlog.Log
	metrics   *metrics
	clock     clock.PassiveClock
	memories  memories
	// nodeClaims is nil, and drift stays empty, if drifted nodes are not drained.
	nodeClaims *crd.Kind
	drift      karpenter.Drift
}

type dependencies struct {
	fx.In
	Settings settings.Shuffle
	Cached   clients.Cached
	Live     clients.Live
	CRDs     *crd.Watcher
	Children *children.Writer
	Uniffle  *uniffle.Client
	Operator *lookup.OperatorDetector
	Events   events.EventRecorder
	Actions  actionlog.Log
	Metrics  *metrics
	Clock    clock.WithTicker
}

func newReconciler(deps dependencies) (*reconciler, error) {
	resource := v1alpha1.GroupVersion().WithResource("remoteshuffleservices")
	services, err := deps.CRDs.Kind(resource, &v1alpha1.RemoteShuffleService{})
	if err != nil {
		return nil, err
	}
	var nodeClaims *crd.Kind
	if deps.Settings.DrainDriftedNodes {
		nodeClaims, err = deps.CRDs.Kind(karpenter.NodeClaims(), &karpenter.NodeClaim{})
		if err != nil {
			return nil, err
		}
	}
	return &reconciler{
		nodeClaims: nodeClaims,
		client:     deps.Cached,
		live:       deps.Live,
		services:   services,
		children:   deps.Children,
		workloads:  children.NewWriter(deps.Cached, deps.Live, actionlog.Log{}, settings.ModuleName),
		uniffle:    deps.Uniffle,
		operator:   deps.Operator,
		events:     deps.Events,
		actions:    deps.Actions,
		metrics:    deps.Metrics,
		clock:      deps.Clock,
	}, nil
}

// pass is the passFunc of a RemoteShuffleService.
func (r *reconciler) pass(ctx context.Context, req reconcile.Request, releaseWorker func()) (time.Duration, error) {
	r.metrics.passesRunning.Inc()
	defer r.metrics.passEnded()

	rss, err := r.readService(ctx, req.NamespacedName)
	if err != nil {
		return 0, err
	}
	if rss == nil || (rss.DeletionTimestamp != nil && !controllerutil.ContainsFinalizer(rss, v1alpha1.Finalizer)) {
		r.forget(req.NamespacedName)
		return 0, nil
	}

	operator, err := r.operator.Detect(ctx)
	if err != nil {
		return 0, err
	}
	if operator.BlocksKeelson() {
		r.memories.forget(req.NamespacedName)
		reason, message := operator.Explain()
		return lookup.OperatorTTL, r.writeStatus(ctx, rss, blockedStatus(rss, &problem{reason: reason, message: message}))
	}

	next, err := r.sync(ctx, rss, releaseWorker)
	switch {
	case isStaleWrite(err):
		return conflictRetry, nil
	case err != nil && next > 0:
		// Backing off would stall a drain, and would leave a released server unchecked.
		ctrllog.FromContext(ctx).Error(err, "Cannot apply all of the spec")
		return next, nil
	default:
		return next, err
	}
}

// readService returns nil if the resource does not exist.
func (r *reconciler) readService(ctx context.Context, key client.ObjectKey) (*v1alpha1.RemoteShuffleService, error) {
	cached, err := r.services.Get(ctx, key, &v1alpha1.RemoteShuffleService{})
	if err != nil || !cached {
		return nil, err
	}
	// The status holds each drain's step, and a stale step could release a server early.
	rss := &v1alpha1.RemoteShuffleService{}
	if err := r.live.Get(ctx, key, rss); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return rss, nil
}

func (r *reconciler) forget(key client.ObjectKey) {
	r.children.Forget(key)
	r.workloads.Forget(key)
	r.memories.forget(key)
	r.metrics.forget(key)
}

func isStaleWrite(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// sync observes, decides, records the decision in the status, and only then acts on the drains.
func (r *reconciler) sync(ctx context.Context, rss *v1alpha1.RemoteShuffleService, releaseWorker func()) (time.Duration, error) {
	if rss.DeletionTimestamp == nil {
		if err := r.addFinalizer(ctx, rss); err != nil {
			return 0, err
		}
	}
	mem := r.memories.of(rss)
	if wait := mem.notBefore.Sub(r.clock.Now()); wait > 0 {
		return wait, nil
	}
	if !mem.childrenLabelled {
		if err := r.labelChildren(ctx, rss); err != nil {
			return 0, err
		}
		mem.childrenLabelled = true
	}

	o, err := r.observe(ctx, rss)
	deleted := rss.DeletionTimestamp != nil
	taken, nameTaken := errors.AsType[*children.NameTakenError](err)
	switch {
	case nameTaken && !deleted:
		return time.Minute, r.writeStatus(ctx, rss, blockedStatus(rss, nameTakenProblem(taken)))
	case nameTaken:
		return 0, r.finishTeardown(ctx, rss, "the servers belong to someone else")
	case deleted && controllerutil.ContainsFinalizer(rss, metav1.FinalizerOrphanDependents):
		return 0, r.finishTeardown(ctx, rss, "the servers are orphaned, and keep running")
	case err != nil:
		return 0, fmt.Errorf("observe: %w", err)
	}

	releaseWorker()
	// The order of the two polls matters. A server's load counts only if it is read after the coordinators have
	// confirmed the server's exclusion.
	r.pollCoordinators(ctx, o)
	p := newPlan(o, r.clock.Now())
	if len(p.drains) > 0 {
		r.pollServers(ctx, o)
		mem.notBefore = o.PollStart.Add(minPollInterval(o))
	}
	p.complete(o, mem, r.clock.Now())
	o.busyServers = r.survey(ctx, o, mem, len(p.drains) > 0)
	return r.apply(ctx, o, p, mem)
}

// apply writes what the plan says.
func (r *reconciler) apply(ctx context.Context, o *observation, p *plan, mem *memory) (time.Duration, error) {
	// A failure here is shown in a condition, and must not hold up the drains.
	workloadsErr := r.applyWorkloads(ctx, o, p)

	previousDrains := o.rss.Status.Drains
	podCause := r.explainUnreadyPods(ctx, o, p, mem)
	if err := r.writeStatus(ctx, o.rss, statusOf(o, p, workloadsErr, podCause)); err != nil {
		return 0, err
	}
	r.logDrainChanges(o, previousDrains, p.drains)

	drainsErr := r.applyDrains(ctx, o, p)
	if drainsErr == nil && o.Teardown && p.decided.AllReleased(o.Servers) {
		return 0, r.finishTeardown(ctx, o.rss, "every server is released")
	}
	return nextPoll(o, mem, r.clock.Now()), errors.Join(workloadsErr, drainsErr)
}

func (r *reconciler) addFinalizer(ctx context.Context, rss *v1alpha1.RemoteShuffleService) error {
	if controllerutil.ContainsFinalizer(rss, v1alpha1.Finalizer) {
		return nil
	}
	if err := clients.EditFinalizer(ctx, r.client, rss, v1alpha1.Finalizer, controllerutil.AddFinalizer); err != nil {
		return client.IgnoreNotFound(err)
	}
	r.actions.Record(rss, "AddFinalizer", "its servers must be drained before it is deleted")
	return nil
}

// finishTeardown removes the finalizer, after which Kubernetes deletes the resource and the objects that it owns.
func (r *reconciler) finishTeardown(ctx context.Context, rss *v1alpha1.RemoteShuffleService, reason string) error {
	if err := clients.EditFinalizer(ctx, r.client, rss, v1alpha1.Finalizer, controllerutil.RemoveFinalizer); err != nil {
		return client.IgnoreNotFound(err)
	}
	r.actions.Record(rss, "FinishTeardown", reason)
	return nil
}
