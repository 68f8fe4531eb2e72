package ray

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The CodeFlare SDK finds a cluster's endpoints by these prefixes.
const (
	dashboardPrefix = "ray-dashboard-"
	clientPrefix    = "rayclient-"
)

const (
	// verifiedAnnotation names the head pod that was seen to demand its token.
	verifiedAnnotation = "keelson.io/verified-head"
	verifyTimeout      = 2 * time.Second
	verifyAgain        = 10 * time.Second
)

// exposure is what of a cluster is published, and how.
type exposure struct{ dashboard, client, routes bool }

func exposureOf(cluster *rayv1.RayCluster, prof profile, cfg *KubeRayConfiguration) exposure {
	// Where admission does not enforce, anyone can write a profile, so it must be borne out.
	if prof.Domain == "" || prof.Domain != cfg.IngressDomain || len(checkShape(cluster)) > 0 {
		return exposure{}
	}
	if missing := (injector{cluster: cluster, old: cluster, prof: prof, cfg: cfg}).spec(true); len(missing) > 0 {
		return exposure{}
	}
	encrypted := cfg.Ingress.TLSSecretName != "" || cfg.Ingress.UseDefaultCertificate
	return exposure{
		dashboard: prof.Auth == authOAuth || demandsAToken(cluster, prof) && encrypted && !publishesItself(cluster, prof),
		client:    prof.TLS == tlsKeelson,
		routes:    prof.Auth == authOAuth,
	}
}

// publishesItself is true where KubeRay makes the dashboard's Ingress.
func publishesItself(cluster *rayv1.RayCluster, prof profile) bool {
	return demandsAToken(cluster, prof) && ptr.Deref(cluster.Spec.HeadGroupSpec.EnableIngress, false)
}

// publicHost ends in a digest, as "a-b" in "c" and "a" in "b-c" would otherwise share it.
func publicHost(prefix string, cluster *rayv1.RayCluster, domain string) string {
	sum := sha256.Sum256([]byte(cluster.Namespace + "/" + cluster.Name))
	return fmt.Sprintf("%s-%x.%s", shortened(prefix+cluster.Name+"-"+cluster.Namespace, 46), sum[:8], domain)
}

func shortened(name string, most int) string {
	return strings.TrimRight(name[:min(len(name), most)], "-")
}

func headService(cluster *rayv1.RayCluster) string {
	name, _ := utils.GenerateHeadServiceName(utils.RayClusterCRD, cluster.Spec, cluster.Name) // it fails only for other kinds
	return name
}

func ingress(cluster *rayv1.RayCluster, prefix string, port int32, cfg *KubeRayConfiguration, annotations labels.Set) *networkingv1.Ingress {
	backend := networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: headService(cluster), Port: networkingv1.ServiceBackendPort{Number: port}}}
	in := &networkingv1.Ingress{ObjectMeta: childMeta(cluster, prefix+cluster.Name), Spec: networkingv1.IngressSpec{
		Rules: []networkingv1.IngressRule{{
			Host: publicHost(prefix, cluster, cfg.IngressDomain),
			IngressRuleValue: networkingv1.IngressRuleValue{HTTP: &networkingv1.HTTPIngressRuleValue{
				Paths: []networkingv1.HTTPIngressPath{{Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: backend}},
			}},
		}},
	}}
	if in.Annotations = labels.Merge(cfg.Ingress.Annotations, annotations); cfg.Ingress.ClassName != "" {
		in.Spec.IngressClassName = &cfg.Ingress.ClassName
	}
	return in
}

func dashboardIngress(cluster *rayv1.RayCluster, cfg *KubeRayConfiguration) *networkingv1.Ingress {
	in := ingress(cluster, dashboardPrefix, portsOf(cluster).dashboard, cfg, labels.Set{
		verifiedAnnotation: cluster.Status.Head.PodName + "/" + cluster.Status.Head.PodIP,
		// The CodeFlare SDK picks https by this alone.
		"route.openshift.io/termination": "edge",
	})
	in.Spec.TLS = []networkingv1.IngressTLS{{Hosts: []string{in.Spec.Rules[0].Host}, SecretName: cfg.Ingress.TLSSecretName}}
	return in
}

// clientIngress fails closed: a controller that ends TLS itself has no client certificate.
func clientIngress(cluster *rayv1.RayCluster, cfg *KubeRayConfiguration) *networkingv1.Ingress {
	return ingress(cluster, clientPrefix, portsOf(cluster).client, cfg, labels.Set{"nginx.ingress.kubernetes.io/ssl-passthrough": "true"})
}

// syncIngresses returns when to ask the dashboard again, or zero.
func (r *RayClusterReconciler) syncIngresses(ctx context.Context, cluster *rayv1.RayCluster, open exposure) (again time.Duration, _ error) {
	dashboard := dashboardIngress(cluster, r.Config)
	publish := open.dashboard && !open.routes && cluster.Status.Head.PodIP != ""
	if stored := (&networkingv1.Ingress{}); publish && (r.client.Get(ctx, client.ObjectKeyFromObject(dashboard), stored) != nil ||
		stored.Annotations[verifiedAnnotation] != dashboard.Annotations[verifiedAnnotation]) {
		publish, again = r.verify(ctx, cluster)
	}
	return again, errors.Join(r.keepIf(ctx, publish, cluster, dashboard), r.keepIf(ctx, open.client && !open.routes, cluster, clientIngress(cluster, r.Config)))
}

// verify also returns when to ask again, or zero.
func (r *RayClusterReconciler) verify(ctx context.Context, cluster *rayv1.RayCluster) (bool, time.Duration) {
	if err := r.demandsToken(ctx, cluster); err != nil {
		r.events.Eventf(cluster, nil, corev1.EventTypeWarning, "DashboardNotPublished", "Publish", "The dashboard has not been seen to demand its token: %v", err)
		return false, verifyAgain
	}
	return true, 0
}

// demandsToken asks Ray itself, since rayVersion is only a claim and old Ray ignores the token.
func (r *RayClusterReconciler) demandsToken(ctx context.Context, cluster *rayv1.RayCluster) error {
	ip, err := netip.ParseAddr(cluster.Status.Head.PodIP)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(ip.String(), fmt.Sprint(portsOf(cluster).dashboard))+"/api/version", nil)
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
