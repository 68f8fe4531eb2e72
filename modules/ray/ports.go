package ray

import (
	"slices"
	"strconv"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
)

// The head's autoscaler and dashboard export metrics on ports of their own.
const (
	autoscalerMetricsPort = 44217
	dashboardMetricsPort  = 44227
)

type ports struct {
	// dashboard is where clients dial the dashboard. It differs from rayDashboard if the author has put a proxy in front.
	dashboard, rayDashboard int32
	client, gcs             int32
	metrics, serve          []int32
	// serveAssumed says that nothing names a Serve port, and that the head Service has the default one.
	serveAssumed bool
}

// portsOf trusts rayStartParams, which Ray obeys, over port names, which it does not.
func portsOf(cluster *rayv1.RayCluster) (p ports) {
	var control []int32
	for g := range groups(cluster) {
		if g.head {
			p.rayDashboard = g.port("dashboard-port", utils.DefaultDashboardPort)
			p.client = g.port("ray-client-server-port", utils.DefaultClientPort)
			p.gcs = g.port("port", utils.DefaultGcsServerPort)
			control = append(control, p.rayDashboard, p.client, p.gcs)
		}
		control = append(control, g.port("dashboard-agent-listen-port", utils.DefaultDashboardAgentListenPort))
		p.metrics = append(p.metrics, g.port("metrics-export-port", utils.DefaultMetricsPort))
		for _, container := range g.pod.Containers[:min(1, len(g.pod.Containers))] {
			for _, port := range container.Ports {
				if port.Name == utils.ServingPortName || strings.HasPrefix(port.Name, utils.ServingPortName+"-") {
					p.serve = append(p.serve, port.ContainerPort)
				}
			}
		}
	}
	// Giving a control port another's name must not open it.
	closed := func(port int32) bool { return slices.Contains(control, port) || port < 1 || port > 65535 }
	head := cluster.Spec.HeadGroupSpec.Template.Spec.Containers
	p.dashboard = p.rayDashboard
	if port := dashboardProxyPort(&cluster.Spec.HeadGroupSpec.Template.Spec, p.rayDashboard); !closed(port) {
		p.dashboard = port
		control = append(control, port)
	}

	switch kind, _ := origin(cluster); {
	case len(p.serve) > 0:
	case kind == utils.RayServiceCRD:
		p.serve = []int32{utils.DefaultServingPort}
	case len(head) > 0 && len(head[0].Ports) == 0:
		p.serve, p.serveAssumed = []int32{utils.DefaultServingPort}, true
	}
	p.serve, p.metrics = slices.DeleteFunc(p.serve, closed), slices.DeleteFunc(p.metrics, closed)
	return p
}

// dashboardProxyPort is the port on which a sidecar of the head may take the dashboard's requests, or 0.
func dashboardProxyPort(pod *corev1.PodSpec, rayDashboard int32) int32 {
	head := slices.Clone(pod.Containers)
	for _, container := range pod.InitContainers {
		if container.RestartPolicy != nil {
			head = append(head, container)
		}
	}
	hasSidecar := slices.ContainsFunc(head[min(1, len(head)):], func(c corev1.Container) bool {
		return c.Name != proxyName && c.Name != utils.SubmitterContainerName
	})
	if !hasSidecar {
		return 0
	}
	// KubeRay's Service goes by the name on Ray's container. On a sidecar it may mean another dashboard, unless Ray's has made way.
	fallback := int32(0)
	for i, container := range head {
		for _, port := range container.Ports {
			if port.Name == utils.DashboardPortName && (i == 0 || rayDashboard != utils.DefaultDashboardPort) {
				return port.ContainerPort
			}
			if i > 0 && port.ContainerPort == utils.DefaultDashboardPort {
				fallback = port.ContainerPort
			}
		}
	}
	return fallback
}

func (g group) port(param string, fallback int32) int32 {
	if number, err := strconv.ParseUint(g.params[param], 10, 16); err == nil && number > 0 {
		return int32(number)
	}
	return fallback
}
