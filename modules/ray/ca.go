package ray

import (
	"context"
	"fmt"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/pki"
)

// syncCA returns when to look at the certificate again.
func (r *RayClusterReconciler) syncCA(ctx context.Context, cluster *rayv1.RayCluster) (time.Duration, error) {
	secret := &corev1.Secret{ObjectMeta: childMeta(cluster, caSecretName(cluster))}
	found, err := r.children.Get(ctx, cluster, secret)
	if err != nil {
		return 0, err
	}
	// While its watch lags, a deleted cluster would get one new CA after another, each collected at once.
	if living := (&rayv1.RayCluster{}); !found {
		if err := r.live.Get(ctx, client.ObjectKeyFromObject(cluster), living); err != nil || living.UID != cluster.UID {
			return 0, client.IgnoreNotFound(err)
		}
	}
	now := r.clock.Now()
	authority, damage := pki.LoadAuthority(pki.Pair{Cert: secret.Data[CACertKey], Key: secret.Data[CAPrivateKeyKey]})
	switch {
	case damage != nil:
		// The CodeFlare SDK signs client certificates under this issuer name.
		authority, err = pki.NewAuthority("root-ca", now)
	case now.After(authority.RenewAt()):
		authority, err = authority.Renew(now)
	case secret.Labels[informers.ManagedLabel] == "true" && secret.Labels[clusterNameLabel] == cluster.Name:
		return authority.RenewAt().Sub(now), nil
	}
	if err != nil {
		return 0, err
	}
	secret.Data = map[string][]byte{CACertKey: authority.Cert, CAPrivateKeyKey: authority.Key}
	if err := r.storeSecret(ctx, cluster, secret, found); err != nil {
		return 0, fmt.Errorf("store the CA in Secret %s: %w", secret.Name, err)
	}
	if found && damage != nil {
		r.events.Eventf(cluster, secret, corev1.EventTypeWarning, "CAReplaced", "Protect",
			"The CA in Secret %s was damaged (%v) and is replaced. Restart all of the cluster's pods.", secret.Name, damage)
	}
	return authority.RenewAt().Sub(now), nil
}
