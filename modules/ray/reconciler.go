package ray

import (
	"context"
	"errors"
	"fmt"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/platform"
	"github.com/keelson-io/keelson/modules/platform/pki"
)

// RayClusterReconciler keeps each protected cluster's CA and NetworkPolicies.
type RayClusterReconciler struct {
	Config *KubeRayConfiguration

	client   client.Client
	clusters *platform.Kind
	children *platform.Children
	events   events.EventRecorder
	clock    clock.PassiveClock
}

func newReconciler(mgr manager.Manager, crds *platform.CRDs, cfg *KubeRayConfiguration, clk clock.WithTicker) (*RayClusterReconciler, error) {
	clusters, err := crds.Kind(rayv1.GroupVersion.WithResource("rayclusters"), &rayv1.RayCluster{})
	return &RayClusterReconciler{
		Config: cfg, client: mgr.GetClient(), clusters: clusters, clock: clk,
		children: platform.NewChildren(mgr.GetClient(), mgr.GetAPIReader(), "ray"), events: mgr.GetEventRecorder("keelson-ray"),
	}, err
}

// SetupWithManager starts the reconciler with the manager.
func (r *RayClusterReconciler) SetupWithManager(mgr manager.Manager) error {
	owner := platform.EnqueueOwner(rayv1.GroupVersion.WithKind("RayCluster").GroupKind())
	return builder.ControllerManagedBy(mgr).Named("ray").
		WithOptions(controller.Options{MaxConcurrentReconciles: 4}).
		WatchesRawSource(r.clusters.Source()).
		Watches(&corev1.Secret{}, owner).
		Watches(&networkingv1.NetworkPolicy{}, owner).
		Complete(r)
}

// Reconcile follows the cluster's stored profile, not the current configuration.
func (r *RayClusterReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	cluster := &rayv1.RayCluster{}
	found, err := r.clusters.Get(ctx, req.NamespacedName, cluster)
	if err != nil {
		return reconcile.Result{}, err
	}
	prof, ours := storedProfile(cluster)
	if !found || !ours || cluster.DeletionTimestamp != nil || runsElsewhere(cluster) {
		r.children.Forget(req.NamespacedName)
		return reconcile.Result{}, nil
	}
	// Policies first: with our TLS, no Ray process starts until the CA exists.
	var result reconcile.Result
	if err = r.syncPolicies(ctx, cluster, prof); err == nil && prof.TLS == tlsKeelson {
		result.RequeueAfter, err = r.syncCA(ctx, cluster)
	}
	if taken, ok := errors.AsType[*platform.NameTakenError](err); ok {
		r.events.Eventf(cluster, nil, corev1.EventTypeWarning, "NameTaken", "Protect", "%v", taken)
		return reconcile.Result{RequeueAfter: time.Minute}, nil
	}
	return result, err
}

func (r *RayClusterReconciler) syncPolicies(ctx context.Context, cluster *rayv1.RayCluster, prof profile) (err error) {
	for _, policy := range policies(cluster, prof, r.Config) {
		if wantsPolicies(cluster) {
			err = errors.Join(err, r.children.Apply(ctx, cluster, policy))
		} else {
			err = errors.Join(err, r.children.Remove(ctx, cluster, policy))
		}
	}
	return err
}

// syncCA returns when to look at the certificate again.
func (r *RayClusterReconciler) syncCA(ctx context.Context, cluster *rayv1.RayCluster) (time.Duration, error) {
	secret := &corev1.Secret{ObjectMeta: childMeta(cluster, caSecretName(cluster))}
	found, err := r.children.Get(ctx, cluster, secret)
	if err != nil {
		return 0, err
	}
	now := r.clock.Now()
	authority, damage := pki.LoadAuthority(pki.Pair{Cert: secret.Data[CACertKey], Key: secret.Data[CAPrivateKeyKey]})
	switch {
	case damage != nil:
		// The CodeFlare SDK signs client certificates under this issuer name.
		authority, err = pki.NewAuthority("root-ca", now)
	case now.After(authority.RenewAt()):
		authority, err = authority.Renew(now)
	case secret.Labels[platform.ManagedLabel] == "true" && secret.Labels[clusterNameLabel] == cluster.Name:
		return authority.RenewAt().Sub(now), nil
	}
	if err = errors.Join(err, r.children.Claim(cluster, secret)); err != nil {
		return 0, err
	}
	metav1.SetMetaDataLabel(&secret.ObjectMeta, clusterNameLabel, cluster.Name)
	secret.Data = map[string][]byte{CACertKey: authority.Cert, CAPrivateKeyKey: authority.Key}
	// Never an apply, which would overwrite a key that pods already trust.
	if found {
		err = r.client.Update(ctx, secret)
	} else {
		err = r.client.Create(ctx, secret)
	}
	if err != nil {
		return 0, fmt.Errorf("store the CA in Secret %s: %w", secret.Name, err)
	}
	if found && damage != nil {
		r.events.Eventf(cluster, secret, corev1.EventTypeWarning, "CAReplaced", "Protect",
			"The CA in Secret %s was damaged (%v) and is replaced. Restart all of the cluster's pods.", secret.Name, damage)
	}
	return authority.RenewAt().Sub(now), nil
}
