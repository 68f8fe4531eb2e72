package ray

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	routev1 "github.com/openshift/api/route/v1"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/platform"
)

// RayClusterReconciler keeps each protected cluster's NetworkPolicies, its CA and what is published.
type RayClusterReconciler struct {
	Config      *KubeRayConfiguration
	IsOpenShift bool

	client     client.Client
	live       client.Reader
	dashboards http.RoundTripper
	namespace  platform.Namespace
	clusters   *platform.Kind
	children   *platform.Children
	events     events.EventRecorder
	clock      clock.PassiveClock
}

func newReconciler(mgr manager.Manager, crds *platform.CRDs, cfg *KubeRayConfiguration, namespace platform.Namespace, clk clock.WithTicker) (*RayClusterReconciler, error) {
	clusters, kindErr := crds.Kind(rayv1.GroupVersion.WithResource("rayclusters"), &rayv1.RayCluster{})
	openShift, err := isOpenShift(mgr)
	return &RayClusterReconciler{
		Config: cfg, IsOpenShift: openShift, client: mgr.GetClient(), live: mgr.GetAPIReader(), clusters: clusters, clock: clk,
		dashboards: &http.Transport{DisableKeepAlives: true}, namespace: namespace,
		children: platform.NewChildren(mgr.GetClient(), mgr.GetAPIReader(), "ray"), events: mgr.GetEventRecorder("keelson-ray"),
	}, errors.Join(kindErr, err)
}

// SetupWithManager starts the reconciler with the manager.
func (r *RayClusterReconciler) SetupWithManager(mgr manager.Manager) error {
	owner := platform.EnqueueOwner(rayv1.GroupVersion.WithKind("RayCluster").GroupKind())
	b := builder.ControllerManagedBy(mgr).Named("ray").
		WithOptions(controller.Options{MaxConcurrentReconciles: 4}).
		WatchesRawSource(r.clusters.Source())
	children := []client.Object{&corev1.Secret{}, &networkingv1.NetworkPolicy{}, &networkingv1.Ingress{}}
	if r.IsOpenShift {
		children = append(children, &corev1.Service{}, &corev1.ServiceAccount{}, &routev1.Route{})
		b.Watches(&rbacv1.ClusterRoleBinding{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, binding client.Object) []reconcile.Request {
			labels := binding.GetLabels()
			return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: labels[clusterNamespaceLabel], Name: labels[clusterNameLabel]}}}
		}))
		if err := platform.Warm(mgr, &rbacv1.ClusterRoleBinding{}); err != nil {
			return err
		}
	}
	for _, child := range children {
		b.Watches(child, owner)
	}
	return errors.Join(platform.Warm(mgr, children...), b.Complete(r))
}

// Reconcile follows the cluster's stored profile, not the current configuration.
func (r *RayClusterReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	cluster := &rayv1.RayCluster{}
	found, err := r.clusters.Get(ctx, req.NamespacedName, cluster)
	other, lookErr := findCodeFlare(ctx, r.client)
	if err = errors.Join(err, lookErr); err != nil {
		return reconcile.Result{}, err
	}
	var again time.Duration
	switch prof, ours := storedProfile(cluster); {
	case other.inCharge && (ours || cluster.DeletionTimestamp != nil):
		// Its reconciler takes every cluster, and its objects have the names of ours.
		r.events.Eventf(cluster, nil, corev1.EventTypeWarning, "UpstreamOperatorLive", "Protect", "%s", other)
		again = codeFlareCheck
	case cluster.DeletionTimestamp != nil:
		err = r.finalize(ctx, cluster)
	case !found || !ours || runsElsewhere(cluster):
		r.children.Forget(req.NamespacedName)
	default:
		again, err = r.sync(ctx, cluster, prof)
	}
	if taken, ok := errors.AsType[*platform.NameTakenError](err); ok {
		r.events.Eventf(cluster, nil, corev1.EventTypeWarning, "NameTaken", "Protect", "%v", taken)
		return reconcile.Result{RequeueAfter: time.Minute}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

// sync stops at the first failure, so that nothing starts or is published before the policies exist.
func (r *RayClusterReconciler) sync(ctx context.Context, cluster *rayv1.RayCluster, prof profile) (again time.Duration, err error) {
	var verified bool
	var reverify time.Duration
	if publishesItself(cluster, prof) && cluster.Status.Head.PodIP != "" {
		verified, reverify = r.verify(ctx, cluster)
	}
	for _, policy := range policies(cluster, prof, r.Config, r.namespace, verified) {
		err = errors.Join(err, r.keepIf(ctx, wantsPolicies(cluster), cluster, policy))
	}
	if err == nil && prof.TLS == tlsKeelson {
		again, err = r.syncCA(ctx, cluster)
	}
	// Elsewhere anyone could write this profile, and so earn the binding.
	if err == nil && r.IsOpenShift && prof.Auth == authOAuth && wantsOAuth(r.Config) && enforces(r.Config, cluster.Namespace) {
		err = r.syncProxy(ctx, cluster)
	}
	open := exposureOf(cluster, prof, r.Config)
	if err == nil && r.IsOpenShift {
		err = r.syncRoutes(ctx, cluster, open)
	}
	if err != nil {
		return 0, err
	}
	sooner, err := r.syncIngresses(ctx, cluster, open)
	return cmp.Or(reverify, sooner, again), err
}

func (r *RayClusterReconciler) keepIf(ctx context.Context, wanted bool, cluster *rayv1.RayCluster, child client.Object) error {
	if wanted {
		return r.children.Apply(ctx, cluster, child)
	}
	return r.children.Remove(ctx, cluster, child)
}

// storeSecret never applies, which could overwrite a key that pods already trust.
func (r *RayClusterReconciler) storeSecret(ctx context.Context, cluster *rayv1.RayCluster, secret *corev1.Secret, exists bool) error {
	metav1.SetMetaDataLabel(&secret.ObjectMeta, clusterNameLabel, cluster.Name)
	if err := r.children.Claim(cluster, secret); err != nil {
		return err
	}
	if exists {
		return r.client.Update(ctx, secret)
	}
	return r.client.Create(ctx, secret)
}
