package profile

import (
	"math"
	"slices"
	"strconv"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
)

// Ports are the TCP ports on which a cluster's pods listen.
type Ports struct {
	// Dashboard is where clients dial the dashboard. It differs from RayDashboard, where Ray itself listens, if the
	// author has put a proxy in front of Ray.
	Dashboard    int32
	RayDashboard int32
	Client       int32
	GCS          int32
	Metrics      []int32
	Serve        []int32
	// ServeAssumed says that the spec names no Serve port, and that the head Service has the default one.
	ServeAssumed bool
}

// PortsOf reads a cluster's ports. It prefers rayStartParams, which Ray obeys, to port names, which Ray ignores.
func PortsOf(cluster *rayv1.RayCluster) Ports {
	head := Head(cluster)
	ports := Ports{
		RayDashboard: head.port("dashboard-port", utils.DefaultDashboardPort),
		Client:       head.port("ray-client-server-port", utils.DefaultClientPort),
		GCS:          head.port("port", utils.DefaultGcsServerPort),
	}
	control := []int32{ports.RayDashboard, ports.Client, ports.GCS}
	for g := range Groups(cluster) {
		control = append(control, g.port("dashboard-agent-listen-port", utils.DefaultDashboardAgentListenPort))
		ports.Metrics = append(ports.Metrics, g.port("metrics-export-port", utils.DefaultMetricsPort))
		ports.Serve = append(ports.Serve, g.servePorts()...)
	}
	// Calling a control port "serve", for example, must not open it.
	mustStayClosed := func(port int32) bool {
		return slices.Contains(control, port) || port < 1 || port > math.MaxUint16
	}

	ports.Dashboard = ports.RayDashboard
	if port, found := dashboardSidecarPort(head.Pod, ports.RayDashboard); found && !mustStayClosed(port) {
		ports.Dashboard = port
		control = append(control, port)
	}

	if len(ports.Serve) == 0 {
		kind, _ := Origin(cluster)
		headDeclaresNoPorts := len(head.Pod.Containers) > 0 && len(head.rayContainer().Ports) == 0
		if kind == utils.RayServiceCRD || headDeclaresNoPorts {
			ports.Serve = []int32{utils.DefaultServingPort}
			ports.ServeAssumed = kind != utils.RayServiceCRD
		}
	}
	ports.Serve = slices.DeleteFunc(ports.Serve, mustStayClosed)
	ports.Metrics = slices.DeleteFunc(ports.Metrics, mustStayClosed)
	return ports
}

// LacksPortNumber reports whether a container declares a port without a number, which is how a number that could
// not be decoded looks.
func LacksPortNumber(cluster *rayv1.RayCluster) bool {
	for g := range Groups(cluster) {
		for _, container := range slices.Concat(g.Pod.InitContainers, g.Pod.Containers) {
			if slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == 0 }) {
				return true
			}
		}
	}
	return false
}

// port returns the port that one of the group's rayStartParams sets.
func (g Group) port(param string, byDefault int32) int32 {
	number, err := strconv.ParseUint(g.startParams[param], 10, 16)
	if err != nil || number == 0 {
		return byDefault
	}
	return int32(number)
}

// servePorts returns the Ray container's ports that are named "serve" or "serve-*".
func (g Group) servePorts() []int32 {
	if len(g.Pod.Containers) == 0 {
		return nil
	}
	var ports []int32
	for _, port := range g.rayContainer().Ports {
		if port.Name == utils.ServingPortName || strings.HasPrefix(port.Name, utils.ServingPortName+"-") {
			ports = append(ports, port.ContainerPort)
		}
	}
	return ports
}

// dashboardSidecarPort finds the port on which a sidecar of the head may take the dashboard's requests.
func dashboardSidecarPort(head *corev1.PodSpec, rayDashboard int32) (port int32, found bool) {
	running := slices.Clone(head.Containers)
	for _, container := range head.InitContainers {
		if container.RestartPolicy != nil {
			running = append(running, container)
		}
	}
	isAuthorsSidecar := func(c corev1.Container) bool {
		return c.Name != ProxyName && c.Name != utils.SubmitterContainerName
	}
	if len(running) == 0 || !slices.ContainsFunc(running[1:], isAuthorsSidecar) {
		return 0, false
	}

	rayLeftDefaultPort := rayDashboard != utils.DefaultDashboardPort
	sidecarHasDefaultPort := false
	for i, container := range running {
		isRay := i == 0
		for _, declared := range container.Ports {
			// KubeRay's Service uses the port that is named "dashboard" on the Ray container. On a sidecar, that name
			// may mean some other dashboard, unless Ray has left its default port.
			if declared.Name == utils.DashboardPortName && (isRay || rayLeftDefaultPort) {
				return declared.ContainerPort, true
			}
			if !isRay && declared.ContainerPort == utils.DefaultDashboardPort {
				sidecarHasDefaultPort = true
			}
		}
	}
	return utils.DefaultDashboardPort, sidecarHasDefaultPort
}
