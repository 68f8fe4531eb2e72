// Package coordinator builds the coordinators' objects. Its functions are pure.
package coordinator

import (
	"fmt"
	"maps"
	"path"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/properties"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

const (
	// NamePrefix starts the name of every coordinator object.
	NamePrefix = "rss-coordinator-"
	// Container names the main container.
	Container = "rss-coordinator"
	// RPCPortEnv tells the main container its RPC port.
	RPCPortEnv = "COORDINATOR_RPC_PORT"
	// HTTPPortEnv tells the main container its HTTP port.
	HTTPPortEnv = "COORDINATOR_HTTP_PORT"
	// ExcludeVolume holds the exclusion file.
	ExcludeVolume = "exclude-nodes-file"
)

// PropertyKey names a Uniffle property.
type PropertyKey = properties.Key

// GenerateName names what the coordinators share.
func GenerateName(rss *v1alpha1.RemoteShuffleService) string { return NamePrefix + rss.Name }

// GenerateNameByIndex names one coordinator's Deployment and NodePort Service.
func GenerateNameByIndex(rss *v1alpha1.RemoteShuffleService, i int) string {
	return fmt.Sprintf("%s-%d", GenerateName(rss), i)
}

// IndexOf is the inverse of GenerateNameByIndex.
func IndexOf(rss *v1alpha1.RemoteShuffleService, name string) (int, bool) {
	i, err := strconv.Atoi(strings.TrimPrefix(name, GenerateName(rss)+"-"))
	return i, err == nil
}

func headlessName(rss *v1alpha1.RemoteShuffleService, i int) string {
	return Host(GenerateNameByIndex(rss, i))
}

// Host is the name by which servers and clients dial the coordinator of a Deployment.
func Host(deployment string) string { return deployment + "-headless" }

// DeploymentOf names the Deployment of a coordinator's pod.
func DeploymentOf(pod *corev1.Pod) string { return pod.Labels["app"] }

func selector(rss *v1alpha1.RemoteShuffleService, i int) map[string]string {
	return map[string]string{"app": GenerateNameByIndex(rss, i)}
}

// GenerateAddresses is the quorum that servers and clients dial.
func GenerateAddresses(rss *v1alpha1.RemoteShuffleService) string {
	var addresses []string
	for i := range rss.Spec.Coordinator.Deployments() {
		addresses = append(addresses, headlessName(rss, i)+":"+workload.Port(rss.Spec.Coordinator.RPC()))
	}
	return strings.Join(addresses, ",")
}

// GenerateProperties returns the managed properties of coordinator.conf.
func GenerateProperties(rss *v1alpha1.RemoteShuffleService) map[PropertyKey]string {
	managed := workload.PortProperties(&rss.Spec.Coordinator.RoleConfig)
	managed["rss.coordinator.exclude.nodes.file.path"] = rss.Spec.Coordinator.ExcludeFile()
	return managed
}

// GenerateConfig returns the coordinators' copy of the user's ConfigMap.
func GenerateConfig(rss *v1alpha1.RemoteShuffleService, user *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	return workload.ConfigCopy(rss, GenerateName(rss), workload.Settings{
		File:    workload.CoordinatorFile,
		Managed: GenerateProperties(rss),
		// Every drain waits for this check, which is one stat of a local file. Uniffle's default is a minute.
		Defaults: map[PropertyKey]string{"rss.coordinator.exclude.nodes.check.interval.ms": "1000"},
	}, user)
}

// GenerateSA returns the coordinators' ServiceAccount.
func GenerateSA(rss *v1alpha1.RemoteShuffleService) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: workload.Meta(rss, GenerateName(rss))}
}

// ExcludeKey is the exclusion file's key in its ConfigMap.
func ExcludeKey(rss *v1alpha1.RemoteShuffleService) string {
	return path.Base(rss.Spec.Coordinator.ExcludeFile())
}

// GenerateCM returns the ConfigMap of the exclusion file, empty.
func GenerateCM(rss *v1alpha1.RemoteShuffleService) *corev1.ConfigMap {
	cm := &corev1.ConfigMap{ObjectMeta: workload.Meta(rss, GenerateName(rss))}
	cm.Data = map[string]string{ExcludeKey(rss): ""}
	cm.Labels = map[string]string{"uniffle.apache.org/coordinator": "true"}
	return cm
}

// GenerateHeadlessSvc returns the Service that gives a coordinator its address.
func GenerateHeadlessSvc(rss *v1alpha1.RemoteShuffleService, i int) *corev1.Service {
	svc := service(rss, i, headlessName(rss, i), rss.Spec.Coordinator.HeadlessServiceAnnotations)
	svc.Spec.ClusterIP = corev1.ClusterIPNone
	return svc
}

// GenerateSvc returns a coordinator's NodePort Service. A node port that the spec
// lacks is left for the API server to choose.
func GenerateSvc(rss *v1alpha1.RemoteShuffleService, i int) *corev1.Service {
	c := &rss.Spec.Coordinator
	svc := service(rss, i, GenerateNameByIndex(rss, i), c.NodePortServiceAnnotations)
	svc.Spec.Type = corev1.ServiceTypeNodePort
	svc.Spec.Ports[0].NodePort = elementOrZero(c.RPCNodePort, i)
	svc.Spec.Ports[1].NodePort = elementOrZero(c.HTTPNodePort, i)
	return svc
}

func service(rss *v1alpha1.RemoteShuffleService, i int, name string, annotations []map[string]string) *corev1.Service {
	c := &rss.Spec.Coordinator
	svc := &corev1.Service{ObjectMeta: workload.Meta(rss, name), Spec: corev1.ServiceSpec{
		Selector: selector(rss, i),
		Ports: []corev1.ServicePort{
			{Name: "rpc", Protocol: corev1.ProtocolTCP, Port: v1alpha1.DefaultRPCPort, TargetPort: intstr.FromInt32(c.RPC())},
			{Name: "http", Protocol: corev1.ProtocolTCP, Port: v1alpha1.DefaultHTTPPort, TargetPort: intstr.FromInt32(c.HTTP())},
		},
	}}
	svc.Annotations = maps.Clone(elementOrZero(annotations, i))
	return svc
}

func elementOrZero[T any](list []T, i int) (item T) {
	if i < len(list) {
		return list[i]
	}
	return item
}

// GenerateDeploy returns a coordinator's Deployment. It mounts the ConfigMap that
// the spec names, which the reconciler points at the result of GenerateConfig.
func GenerateDeploy(rss *v1alpha1.RemoteShuffleService, i int) *appsv1.Deployment {
	c := &rss.Spec.Coordinator
	name := GenerateNameByIndex(rss, i)
	deploy := &appsv1.Deployment{ObjectMeta: workload.Meta(rss, name), Spec: appsv1.DeploymentSpec{
		Replicas: new(c.Size()),
		Selector: &metav1.LabelSelector{MatchLabels: selector(rss, i)},
		// A surge pod would need a node with the host ports free.
		Strategy: appsv1.DeploymentStrategy{
			Type: appsv1.RollingUpdateDeploymentStrategyType,
			RollingUpdate: &appsv1.RollingUpdateDeployment{
				MaxSurge:       new(intstr.FromInt32(0)),
				MaxUnavailable: new(intstr.FromInt32(1)),
			},
		},
		Template: workload.Template(rss, workload.Role{
			RoleConfig: &c.RoleConfig,
			Workload:   name,
			Container:  Container,
			Service:    "coordinator",
			Account:    GenerateName(rss),
			ConfigMap:  rss.Spec.ConfigMapName,
			Selector:   selector(rss, i),
			Env: []corev1.EnvVar{
				{Name: RPCPortEnv, Value: workload.Port(c.RPC())},
				{Name: HTTPPortEnv, Value: workload.Port(c.HTTP())},
			},
			Volumes: []corev1.Volume{workload.ConfigMapVolume(ExcludeVolume, GenerateName(rss))},
			Mounts:  []corev1.VolumeMount{{Name: ExcludeVolume, MountPath: path.Dir(c.ExcludeFile())}},
		}),
	}}
	deploy.Labels = selector(rss, i)
	return deploy
}

// GenerateCoordinators returns all of the coordinators' objects, by index.
func GenerateCoordinators(rss *v1alpha1.RemoteShuffleService) (
	account *corev1.ServiceAccount, exclusions *corev1.ConfigMap, services []*corev1.Service, deployments []*appsv1.Deployment,
) {
	for i := range rss.Spec.Coordinator.Deployments() {
		if len(rss.Spec.Coordinator.RPCNodePort) > 0 {
			services = append(services, GenerateSvc(rss, i))
		}
		services = append(services, GenerateHeadlessSvc(rss, i))
		deployments = append(deployments, GenerateDeploy(rss, i))
	}
	return GenerateSA(rss), GenerateCM(rss), services, deployments
}
