package resources

import (
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// VerifiedHeadAnnotation is on the dashboard's Ingress. It names the head pod that refused an anonymous request.
const VerifiedHeadAnnotation = "keelson.io/verified-head"

// DashboardIngress publishes the dashboard. Apply it only after the present head has refused an anonymous request.
func DashboardIngress(cluster *rayv1.RayCluster, cfg *settings.Config) *networkingv1.Ingress {
	ingress := newIngress(cluster, cfg, profile.DashboardPrefix, profile.PortsOf(cluster).Dashboard)
	ingress.Annotations = labels.Merge(cfg.Ingress.Annotations, labels.Set{
		VerifiedHeadAnnotation: cluster.Status.Head.PodName + "/" + cluster.Status.Head.PodIP,
		// The CodeFlare SDK uses https only if this annotation is present.
		"route.openshift.io/termination": "edge",
	})
	ingress.Spec.TLS = []networkingv1.IngressTLS{{
		Hosts:      []string{ingress.Spec.Rules[0].Host},
		SecretName: cfg.Ingress.TLSSecretName,
	}}
	return ingress
}

// ClientIngress publishes the port of Ray's client. It fails closed: an ingress controller that terminates TLS
// itself has no client certificate, so Ray refuses it.
func ClientIngress(cluster *rayv1.RayCluster, cfg *settings.Config) *networkingv1.Ingress {
	ingress := newIngress(cluster, cfg, profile.ClientPrefix, profile.PortsOf(cluster).Client)
	ingress.Annotations = labels.Merge(cfg.Ingress.Annotations, labels.Set{
		"nginx.ingress.kubernetes.io/ssl-passthrough": "true",
	})
	return ingress
}

func newIngress(cluster *rayv1.RayCluster, cfg *settings.Config, prefix string, port int32) *networkingv1.Ingress {
	path := networkingv1.HTTPIngressPath{
		Path:     "/",
		PathType: new(networkingv1.PathTypePrefix),
		Backend: networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{
			Name: profile.HeadServiceName(cluster),
			Port: networkingv1.ServiceBackendPort{Number: port},
		}},
	}
	rule := networkingv1.IngressRule{Host: profile.PublicHost(prefix, cluster, cfg.IngressDomain)}
	rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{path}}
	ingress := &networkingv1.Ingress{
		ObjectMeta: ObjectMeta(cluster, prefix+cluster.Name),
		Spec:       networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{rule}},
	}
	if cfg.Ingress.ClassName != "" {
		ingress.Spec.IngressClassName = new(cfg.Ingress.ClassName)
	}
	return ingress
}
