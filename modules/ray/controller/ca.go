package controller

import (
	"context"
	"fmt"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/pki"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/resources"
)

// caCommonName is the issuer name under which the CodeFlare SDK signs client certificates.
const caCommonName = "root-ca"

// syncCA creates, renews or replaces the cluster's CA.
func (r *RayClusterReconciler) syncCA(ctx context.Context, cluster *rayv1.RayCluster) (renewAfter time.Duration, _ error) {
	secret := &corev1.Secret{ObjectMeta: resources.ObjectMeta(cluster, profile.CASecretName(cluster))}
	found, err := r.children.Get(ctx, cluster, secret)
	if err != nil {
		return 0, err
	}
	if !found {
		// While the cache still shows a deleted cluster, the garbage collector would remove one new CA after another.
		if exists, err := r.existsLive(ctx, cluster); err != nil || !exists {
			return 0, err
		}
	}

	now := r.clock.Now()
	stored := pki.Pair{Cert: secret.Data[profile.CACertKey], Key: secret.Data[profile.CAPrivateKeyKey]}
	ca, err := pki.LoadOrRenew(stored, caCommonName, now)
	if err != nil {
		return 0, err
	}
	renewAfter = ca.RenewAt().Sub(now)
	hasLabels := secret.Labels[informers.ManagedLabel] == "true" && secret.Labels[resources.ClusterNameLabel] == cluster.Name
	if !ca.Changed && hasLabels {
		return renewAfter, nil
	}

	secret.Data = map[string][]byte{profile.CACertKey: ca.Cert, profile.CAPrivateKeyKey: ca.Key}
	if err := r.storeSecret(ctx, cluster, secret, found); err != nil {
		return 0, fmt.Errorf("store the CA in Secret %s: %w", secret.Name, err)
	}
	subject := "the CA of RayCluster " + cluster.Name
	switch {
	case !found:
		r.actions.Record(secret, "Create", "to hold "+subject)
	case ca.Unusable != nil:
		r.actions.Record(secret, "Replace", fmt.Sprintf("%s was damaged: %v", subject, ca.Unusable))
		r.events.Eventf(cluster, secret, corev1.EventTypeWarning, "CAReplaced", "Protect",
			"The CA in Secret %s was damaged (%v) and is replaced. Restart all of the cluster's pods.", secret.Name, ca.Unusable)
	case ca.Changed:
		r.actions.Record(secret, "Renew", subject+" was about to expire")
	default:
		r.actions.Record(secret, "Update", "to restore the labels on "+subject)
	}
	return renewAfter, nil
}

func (r *RayClusterReconciler) existsLive(ctx context.Context, cluster *rayv1.RayCluster) (bool, error) {
	live := &metav1.PartialObjectMetadata{}
	live.SetGroupVersionKind(rayv1.GroupVersion.WithKind("RayCluster"))
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(cluster), live); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	return live.UID == cluster.UID, nil
}

// storeSecret creates or updates. A server-side apply could overwrite a key that pods already trust.
func (r *RayClusterReconciler) storeSecret(
	ctx context.Context, cluster *rayv1.RayCluster, secret *corev1.Secret, exists bool,
) error {
	metav1.SetMetaDataLabel(&secret.ObjectMeta, resources.ClusterNameLabel, cluster.Name)
	if err := r.children.Claim(cluster, secret); err != nil {
		return err
	}
	if exists {
		return r.client.Update(ctx, secret)
	}
	return r.client.Create(ctx, secret)
}
