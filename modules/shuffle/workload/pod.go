// Package workload builds what Uniffle's two roles have in common.
package workload

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

// ConfigVolume is the volume that holds a role's configuration.
const ConfigVolume = "configuration"

// Role is what differs between coordinators and servers.
type Role struct {
	*v1alpha1.RoleConfig
	// Workload names the Deployment or StatefulSet.
	Workload, Container, Account, ConfigMap string
	// Service is the image's name for the role.
	Service               string
	Selector, Annotations map[string]string
	// Env comes before the variables that both roles have.
	Env     []corev1.EnvVar
	Volumes []corev1.Volume
	Mounts  []corev1.VolumeMount
}

// Meta names an object that rss owns.
func Meta(rss *v1alpha1.RemoteShuffleService, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: rss.Namespace, Name: name, OwnerReferences: []metav1.OwnerReference{
		*metav1.NewControllerRef(rss, v1alpha1.GroupVersionKind()),
	}}
}

// Port formats a port number.
func Port(number int32) string { return strconv.Itoa(int(number)) }

// ConfigMapVolume mounts a ConfigMap so that the scripts in it can run.
func ConfigMapVolume(name, configMap string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
		LocalObjectReference: corev1.LocalObjectReference{Name: configMap}, DefaultMode: new(int32(0o777)),
	}}}
}

// Template is the same, byte for byte, for the same input, and shares nothing with it.
//
// Its digest is stored, and a different digest restarts pods. So no release may change
// what it returns for an existing spec. Improvements go into the roles' Improve functions.
func Template(rss *v1alpha1.RemoteShuffleService, r Role) corev1.PodTemplateSpec {
	hosts := hostPathsOf(r)
	configVolume := ConfigMapVolume(ConfigVolume, r.ConfigMap)
	pod := corev1.PodSpec{
		ServiceAccountName: r.Account,
		ImagePullSecrets:   rss.Spec.ImagePullSecrets,
		HostNetwork:        r.OnHostNetwork(),
		InitContainers:     hosts.initContainers(r),
		Containers:         slices.Concat([]corev1.Container{mainContainer(r, hosts)}, r.SidecarContainers),
		Volumes:            slices.Concat(r.RoleConfig.Volumes, []corev1.Volume{configVolume}, r.Volumes, hosts.volumes()),
		NodeSelector:       r.NodeSelector,
		Tolerations:        r.Tolerations,
		Affinity:           r.Affinity,
		RuntimeClassName:   r.RuntimeClassName,
		SecurityContext:    r.SecurityContext,

		TopologySpreadConstraints:     r.TopologySpreadConstraints,
		PriorityClassName:             r.PriorityClassName,
		SchedulerName:                 r.SchedulerName,
		TerminationGracePeriodSeconds: r.TerminationGracePeriodSeconds,
	}
	if pod.HostNetwork {
		pod.DNSPolicy = corev1.DNSClusterFirstWithHostNet
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      labels.Merge(r.Labels, r.Selector),
			Annotations: labels.Merge(r.RoleConfig.Annotations, r.Annotations),
		},
		Spec: *pod.DeepCopy(),
	}
}

func mainContainer(r Role, hosts hostPaths) corev1.Container {
	fromPod := func(name, path string) corev1.EnvVar {
		field := &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: path}
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: field}}
	}
	generated := slices.Concat(r.Env, []corev1.EnvVar{
		{Name: "XMX_SIZE", Value: r.XmxSize},
		{Name: "SERVICE_NAME", Value: r.Service},
		fromPod("NODE_NAME", "spec.nodeName"),
		fromPod("RSS_IP", "status.podIP"),
	})
	users := slices.DeleteFunc(slices.Clone(r.RoleConfig.Env), func(e corev1.EnvVar) bool {
		return slices.ContainsFunc(generated, func(ours corev1.EnvVar) bool { return ours.Name == e.Name })
	})
	configMount := corev1.VolumeMount{Name: ConfigVolume, MountPath: r.ConfigDir}
	return corev1.Container{
		Name:            r.Container,
		Image:           r.Image,
		ImagePullPolicy: corev1.PullAlways,
		Command:         r.Command,
		Args:            r.Args,
		Resources:       r.Resources,
		Env:             slices.Concat(generated, users),
		Ports: slices.Concat([]corev1.ContainerPort{
			{ContainerPort: r.RPC(), Protocol: corev1.ProtocolTCP},
			{ContainerPort: r.HTTP(), Protocol: corev1.ProtocolTCP},
		}, r.Ports),
		VolumeMounts: slices.Concat([]corev1.VolumeMount{configMount}, r.Mounts, hosts.mounts(), r.VolumeMounts),
		Lifecycle:    hosts.cleanUp(),
		// Every release listens here, and needs no peer to do so.
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:   corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(r.RPC())}},
			PeriodSeconds:  5,
			TimeoutSeconds: 3,
		},
	}
}
