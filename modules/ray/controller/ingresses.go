package controller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/resources"
)

const (
	dashboardTimeout = 2 * time.Second
	dashboardRetry   = 10 * time.Second
)

// syncIngresses publishes or withdraws the cluster's endpoints. retryAfter is zero unless the dashboard has yet to
// refuse an anonymous request.
func (r *RayClusterReconciler) syncIngresses(
	ctx context.Context, cluster *rayv1.RayCluster, exposure resources.Exposure,
) (retryAfter time.Duration, _ error) {
	dashboard := resources.DashboardIngress(cluster, r.Config)
	publishDashboard := exposure.Dashboard && !exposure.Routes && cluster.Status.Head.PodIP != ""
	if publishDashboard && !r.headIsVerified(ctx, dashboard) {
		publishDashboard, retryAfter = r.verifyDashboard(ctx, cluster)
	}
	// Each endpoint is withdrawn even if the write for the other fails.
	dashboardErr := r.applyOrRemove(ctx, cluster, dashboard, publishDashboard)
	clientErr := r.applyOrRemove(ctx, cluster, resources.ClientIngress(cluster, r.Config), exposure.Client && !exposure.Routes)
	return retryAfter, errors.Join(dashboardErr, clientErr)
}

// headIsVerified reports whether the stored Ingress was made for the same head pod as the wanted one.
func (r *RayClusterReconciler) headIsVerified(ctx context.Context, wanted *networkingv1.Ingress) bool {
	const key = resources.VerifiedHeadAnnotation
	stored := &networkingv1.Ingress{}
	err := r.client.Get(ctx, client.ObjectKeyFromObject(wanted), stored)
	return err == nil && stored.Annotations[key] == wanted.Annotations[key]
}

// verifyDashboard asks Ray itself whether it requires a token, because spec.rayVersion is only a claim, and an old
// Ray ignores the token.
func (r *RayClusterReconciler) verifyDashboard(
	ctx context.Context, cluster *rayv1.RayCluster,
) (verified bool, retryAfter time.Duration) {
	if err := r.expectUnauthorized(ctx, cluster); err != nil {
		r.events.Eventf(cluster, nil, corev1.EventTypeWarning, "DashboardNotPublished", "Publish",
			"The dashboard has not been seen to demand its token: %v", err)
		return false, dashboardRetry
	}
	return true, 0
}

// expectUnauthorized fails unless the dashboard answers an anonymous request with status 401.
func (r *RayClusterReconciler) expectUnauthorized(ctx context.Context, cluster *rayv1.RayCluster) error {
	ip, err := netip.ParseAddr(cluster.Status.Head.PodIP)
	if err != nil {
		return err
	}
	address := netip.AddrPortFrom(ip, uint16(profile.PortsOf(cluster).Dashboard))

	ctx, cancel := context.WithTimeout(ctx, dashboardTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address.String()+"/api/version", nil)
	if err != nil {
		return err
	}
	resp, err := r.dashboards.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusUnauthorized {
		return fmt.Errorf("an anonymous request got status %d", resp.StatusCode)
	}
	return nil
}
