package shuffle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/platform/children"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/crd"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// finalizer has the name that Uniffle's operator gave it, as stored resources carry it.
const finalizer = "WaitingShuffleServer"

type reconciler struct {
	client   client.Client
	live     client.Reader
	services *crd.Kind
	children *children.Writer
	uniffle  *uniffle.Client
	upstream *upstream
	events   events.EventRecorder
	metrics  *metrics
	clock    clock.PassiveClock
	memories memories
}

func newReconciler(cached clients.Cached, live clients.Live, writer *children.Writer, recorder events.EventRecorder, crds *crd.Watcher, c *uniffle.Client, u *upstream, m *metrics, clk clock.WithTicker) (*reconciler, error) {
	services, err := crds.Kind(v1alpha1.GroupVersion().WithResource("remoteshuffleservices"), &v1alpha1.RemoteShuffleService{})
	return &reconciler{
		client: cached, live: live, services: services, children: writer,
		uniffle: c, upstream: u, events: recorder, metrics: m, clock: clk,
	}, err
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	rss := &v1alpha1.RemoteShuffleService{}
	found, err := r.services.Get(ctx, req.NamespacedName, rss)
	if found {
		// Status holds the drains' clocks, and a stale one could release a server early.
		rss = &v1alpha1.RemoteShuffleService{}
		err = r.live.Get(ctx, req.NamespacedName, rss)
		found, err = err == nil, client.IgnoreNotFound(err)
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	if !found || rss.DeletionTimestamp != nil && !controllerutil.ContainsFinalizer(rss, finalizer) {
		r.children.Forget(req.NamespacedName)
		r.memories.forget(req.NamespacedName)
		r.metrics.forget(req.NamespacedName)
		return reconcile.Result{}, nil
	}
	other, err := r.upstream.look(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	if obstacle := other.obstacle(); obstacle != nil {
		r.memories.forget(req.NamespacedName)
		return reconcile.Result{RequeueAfter: upstreamCheck}, r.report(ctx, rss, blockedStatus(rss, obstacle))
	}
	recheck, err := r.sync(ctx, rss)
	switch {
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		return reconcile.Result{RequeueAfter: 100 * time.Millisecond}, nil
	case err != nil && recheck > 0:
		// The queue's back-off would stall a drain, and leave a release unverified.
		ctrllog.FromContext(ctx).Error(err, "Cannot apply all of the spec")
	case err != nil:
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: recheck}, nil
}

// sync observes, decides, records the decision and only then acts on it.
func (r *reconciler) sync(ctx context.Context, rss *v1alpha1.RemoteShuffleService) (recheck time.Duration, _ error) {
	if rss.DeletionTimestamp == nil {
		if err := r.editFinalizer(ctx, rss, controllerutil.AddFinalizer); err != nil {
			return 0, err
		}
	}
	mem := r.memories.of(rss)
	if wait := mem.notBefore.Sub(r.clock.Now()); wait > 0 {
		return wait, nil
	}
	if !mem.labelled {
		if err := r.labelChildren(ctx, rss); err != nil {
			return 0, err
		}
		mem.labelled = true
	}
	o, err := r.observe(ctx, rss)
	if taken, ok := errors.AsType[*children.NameTakenError](err); ok && rss.DeletionTimestamp == nil {
		return time.Minute, r.report(ctx, rss, blockedStatus(rss, &problem{"NameTaken", taken.Error()}))
	} else if ok || rss.DeletionTimestamp != nil && slices.Contains(rss.Finalizers, metav1.FinalizerOrphanDependents) {
		// The servers are not ours, or are meant to outlive the resource.
		return 0, r.editFinalizer(ctx, rss, controllerutil.RemoveFinalizer)
	} else if err != nil {
		return 0, fmt.Errorf("observe: %w", err)
	}

	r.pollCoordinators(ctx, o)
	p := newPlan(rss, o, r.clock.Now())
	if len(p.drains) > 0 {
		r.pollServers(ctx, o)
		mem.notBefore = o.polledFrom.Add(pollingTime(o))
	}
	p.complete(o, mem, r.clock.Now())

	// What fails here is a condition, and must not hold up the drains.
	supportErr := r.applySupport(ctx, rss, o, p)
	if err := r.report(ctx, rss, statusOf(rss, o, p, supportErr, r.whyNotReady(ctx, rss, o, p, mem))); err != nil {
		return 0, err
	}
	if err := r.applyDrains(ctx, rss, o, p); err != nil {
		return nextPoll(rss, o, mem, r.clock.Now()), errors.Join(supportErr, err)
	}
	if p.tornDown(o) {
		return 0, r.editFinalizer(ctx, rss, controllerutil.RemoveFinalizer)
	}
	return nextPoll(rss, o, mem, r.clock.Now()), supportErr
}

func (r *reconciler) editFinalizer(ctx context.Context, rss *v1alpha1.RemoteShuffleService, edit func(client.Object, string) bool) error {
	return client.IgnoreNotFound(clients.EditFinalizer(ctx, r.client, rss, finalizer, edit))
}
