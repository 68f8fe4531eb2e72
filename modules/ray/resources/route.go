package resources

import (
	routev1 "github.com/openshift/api/route/v1"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// DashboardRoute publishes the OAuth proxy that is in front of the dashboard.
func DashboardRoute(cluster *rayv1.RayCluster, cfg *settings.Config) *routev1.Route {
	route := newRoute(cluster, cfg, profile.DashboardPrefix, proxyServiceName(cluster), profile.ProxyName)
	route.Spec.TLS = &routev1.TLSConfig{
		Termination:                   routev1.TLSTerminationReencrypt,
		InsecureEdgeTerminationPolicy: routev1.InsecureEdgeTerminationPolicyRedirect,
	}
	return route
}

// ClientRoute publishes the port of Ray's client. Ray itself checks the client's certificate.
func ClientRoute(cluster *rayv1.RayCluster, cfg *settings.Config) *routev1.Route {
	route := newRoute(cluster, cfg, profile.ClientPrefix, profile.HeadServiceName(cluster), utils.ClientPortName)
	route.Spec.TLS = &routev1.TLSConfig{Termination: routev1.TLSTerminationPassthrough}
	return route
}

func newRoute(cluster *rayv1.RayCluster, cfg *settings.Config, prefix, service, port string) *routev1.Route {
	return &routev1.Route{
		ObjectMeta: ObjectMeta(cluster, prefix+cluster.Name),
		Spec: routev1.RouteSpec{
			Host: profile.PublicHost(prefix, cluster, cfg.IngressDomain),
			To:   routev1.RouteTargetReference{Kind: "Service", Name: service, Weight: new(int32(100))},
			Port: &routev1.RoutePort{TargetPort: intstr.FromString(port)},
		},
	}
}
