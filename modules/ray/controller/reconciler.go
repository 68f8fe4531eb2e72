// Package controller keeps the objects that each protected RayCluster needs: its NetworkPolicies, its CA, and what
// publishes it.
package controller

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/platform/actionlog"
	"github.com/keelson-io/keelson/modules/platform/children"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/crd"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/self"
	"github.com/keelson-io/keelson/modules/ray/lookup"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/resources"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

const (
	// pausedRetry is how soon a cluster is reconciled again while the CodeFlare operator is in charge.
	pausedRetry = 5 * time.Second
	// nameTakenRetry is needed because no watch reports that someone else's object has gone.
	nameTakenRetry = time.Minute
)

// RayClusterReconciler reconciles RayClusters. Its name, and those of its exported members, are the CodeFlare
// operator's.
type RayClusterReconciler struct {
	Config *settings.Config
	// IsOpenShift fails until the answer is known.
	IsOpenShift func() (bool, error)

	client     clients.Cached
	live       clients.Live
	view       *informers.View
	children   *children.Writer
	lookups    lookup.Interface
	clusters   *crd.Kind
	jobs       *crd.Kind
	operators  *operatorFinder
	warnings   *warningRecorder
	dashboards http.RoundTripper
	events     events.EventRecorder
	actions    actionlog.Log
	namespace  self.Namespace
	clock      clock.PassiveClock
}

// Reconcile follows the cluster's stored profile, which a later change of the settings does not affect.
func (r *RayClusterReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	cluster := &rayv1.RayCluster{}
	found, err := r.clusters.Get(ctx, req.NamespacedName, cluster)
	if err != nil {
		return reconcile.Result{}, err
	}
	if !found {
		r.children.Forget(req.NamespacedName)
		return reconcile.Result{}, nil
	}
	requeueAfter, err := r.reconcileCluster(ctx, cluster)
	if taken, ok := errors.AsType[*children.NameTakenError](err); ok {
		r.events.Eventf(cluster, nil, corev1.EventTypeWarning, "NameTaken", "Protect", "%v", taken)
		return reconcile.Result{RequeueAfter: nameTakenRetry}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: requeueAfter}, nil
}

func (r *RayClusterReconciler) reconcileCluster(
	ctx context.Context, cluster *rayv1.RayCluster,
) (requeueAfter time.Duration, _ error) {
	prof, protected := profile.Stored(cluster)
	deleting := cluster.DeletionTimestamp != nil
	codeFlare, err := r.lookups.CodeFlare(ctx)
	switch {
	case codeFlare.InCharge && (protected || deleting):
		// That operator reconciles every cluster, and its objects have the same names as keelson's.
		r.events.Eventf(cluster, nil, corev1.EventTypeWarning, "UpstreamOperatorLive", "Protect", "%s", codeFlare)
		return pausedRetry, nil
	case deleting:
		// A failed lookup must not block a deletion. At worst, both operators delete the same binding.
		return 0, r.finalize(ctx, cluster)
	case err != nil:
		return 0, err
	case !protected || profile.ManagedByMultiKueue(cluster):
		r.children.Forget(client.ObjectKeyFromObject(cluster))
		return 0, r.warnIfNotEnforced(ctx, cluster)
	default:
		r.warnings.record(cluster, func() []string { return lookup.Warnings(ctx, r.lookups, cluster, prof, r.Config) })
		return r.protect(ctx, cluster, prof)
	}
}

func (r *RayClusterReconciler) warnIfNotEnforced(ctx context.Context, cluster *rayv1.RayCluster) error {
	onlyWarns := r.Config.Selects(cluster.Namespace) && !r.Config.Enforces(cluster.Namespace)
	if !onlyWarns || profile.ManagedByMultiKueue(cluster) {
		return nil
	}
	available, err := lookup.Capabilities(ctx, r.lookups, r.Config)
	if err != nil {
		return err
	}
	r.warnings.record(cluster, func() []string {
		return []string{profile.NotEnforcedWarning(cluster, r.Config, available)}
	})
	return nil
}

// protect stops at the first write that fails. The order matters: pods wait for the CA, so none starts and nothing
// is published before the policies exist.
func (r *RayClusterReconciler) protect(
	ctx context.Context, cluster *rayv1.RayCluster, prof profile.Profile,
) (requeueAfter time.Duration, _ error) {
	in, err := r.readPolicyInput(ctx, cluster)
	if err != nil {
		return 0, err
	}
	var checkDashboardAfter time.Duration
	if resources.KubeRayIngressEnabled(cluster, prof) && cluster.Status.Head.PodIP != "" {
		in.DashboardVerified, checkDashboardAfter = r.verifyDashboard(ctx, cluster)
	}
	// If these two lookups fail, the policies are only stricter. So their errors are returned last.
	operators, operatorsErr := r.operators.find(ctx, cluster.Namespace)
	jobs, jobsErr := r.selectingJobs(ctx, cluster)
	in.OperatorNamespaces = operators.namespaces
	in.SelectingJobs = jobs

	if err := r.syncPolicies(ctx, cluster, prof, in); err != nil {
		return 0, err
	}
	var renewCAAfter time.Duration
	if prof.TLS == profile.TLSKeelson {
		renewCAAfter, err = r.syncCA(ctx, cluster)
		if err != nil {
			return 0, err
		}
	}
	var exposure resources.Exposure
	if !in.PortsUnknown(cluster) {
		exposure = resources.ExposureOf(cluster, prof, r.Config)
	}
	if err := r.syncOpenShift(ctx, cluster, prof, exposure); err != nil {
		return 0, err
	}
	publishAfter, err := r.syncIngresses(ctx, cluster, exposure)

	// Each of these delays is zero if it does not apply.
	requeueAfter = soonest(checkDashboardAfter, publishAfter, operators.askAgainAfter, renewCAAfter)
	return requeueAfter, errors.Join(err, operatorsErr, jobsErr)
}

// applyOrRemove makes a child of the cluster exist if it is wanted, and deletes it otherwise.
func (r *RayClusterReconciler) applyOrRemove(
	ctx context.Context, cluster *rayv1.RayCluster, child client.Object, wanted bool,
) error {
	if wanted {
		return r.children.Apply(ctx, cluster, child)
	}
	return r.children.Remove(ctx, cluster, child)
}

// soonest returns the shortest of the waits that are set, or zero if none is.
func soonest(waits ...time.Duration) time.Duration {
	waits = slices.DeleteFunc(waits, func(wait time.Duration) bool { return wait == 0 })
	if len(waits) == 0 {
		return 0
	}
	return slices.Min(waits)
}
