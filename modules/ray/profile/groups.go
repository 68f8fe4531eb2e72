package profile

import (
	"iter"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Group is the head group or one worker group of a cluster.
type Group struct {
	Role rayv1.RayNodeType
	// Pod is the spec of the group's pod template.
	Pod *corev1.PodSpec

	// name is empty for the head.
	name        string
	podMeta     *metav1.ObjectMeta
	startParams map[string]string
	// nodeLabels are meant for Ray, but KubeRay puts them on the pods too.
	nodeLabels map[string]string
	// path locates Pod in field errors, and pointer locates it in patches.
	path    *field.Path
	pointer pointer
}

// Head returns the cluster's head group.
func Head(cluster *rayv1.RayCluster) Group {
	spec := &cluster.Spec.HeadGroupSpec
	return Group{
		Role:        rayv1.HeadNode,
		Pod:         &spec.Template.Spec,
		podMeta:     &spec.Template.ObjectMeta,
		startParams: spec.RayStartParams,
		nodeLabels:  spec.Labels,
		path:        field.NewPath("spec", "headGroupSpec", "template", "spec"),
		pointer:     "/spec/headGroupSpec/template/spec",
	}
}

func workerGroup(cluster *rayv1.RayCluster, i int) Group {
	spec := &cluster.Spec.WorkerGroupSpecs[i]
	return Group{
		Role:        rayv1.WorkerNode,
		Pod:         &spec.Template.Spec,
		name:        spec.GroupName,
		podMeta:     &spec.Template.ObjectMeta,
		startParams: spec.RayStartParams,
		nodeLabels:  spec.Labels,
		path:        field.NewPath("spec", "workerGroupSpecs").Index(i).Child("template", "spec"),
		pointer:     pointer("/spec/workerGroupSpecs").index(i) + "/template/spec",
	}
}

// Groups yields the head group, and then each worker group. It yields nothing for a nil cluster.
func Groups(cluster *rayv1.RayCluster) iter.Seq[Group] {
	return func(yield func(Group) bool) {
		if cluster == nil || !yield(Head(cluster)) {
			return
		}
		for i := range cluster.Spec.WorkerGroupSpecs {
			if !yield(workerGroup(cluster, i)) {
				return
			}
		}
	}
}

func findGroup(cluster *rayv1.RayCluster, role rayv1.RayNodeType, name string) (Group, bool) {
	for g := range Groups(cluster) {
		if g.Role == role && g.name == name {
			return g, true
		}
	}
	return Group{}, false
}

// GroupOf finds the group from whose template a pod was made. A Redis cleanup pod is made from the head's.
func GroupOf(cluster *rayv1.RayCluster, pod *corev1.Pod) (Group, bool) {
	if RoleOf(pod) == rayv1.WorkerNode {
		return findGroup(cluster, rayv1.WorkerNode, pod.Labels[utils.RayNodeGroupLabelKey])
	}
	return Head(cluster), true
}

// RoleOf returns the role that KubeRay's label gives a pod.
func RoleOf(pod *corev1.Pod) rayv1.RayNodeType {
	return rayv1.RayNodeType(pod.Labels[utils.RayNodeTypeLabelKey])
}

// PodLabels returns the labels that KubeRay gives the group's pods.
func (g Group) PodLabels(cluster *rayv1.RayCluster) labels.Set {
	groupName := g.name
	if g.isHead() {
		groupName = utils.RayNodeHeadGroupLabelValue
	}
	overridable := labels.Set{
		utils.RayIDLabelKey:                     utils.CheckLabel(utils.GenerateIdentifier(cluster.Name, g.Role)),
		utils.RayNodeLabelKey:                   "yes",
		utils.KubernetesApplicationNameLabelKey: utils.ApplicationName,
		utils.KubernetesCreatedByLabelKey:       utils.ComponentName,
	}
	fromSpec := labels.Merge(g.podMeta.Labels, g.nodeLabels)
	fixed := labels.Set{
		utils.RayClusterLabelKey:   cluster.Name,
		utils.RayNodeTypeLabelKey:  string(g.Role),
		utils.RayNodeGroupLabelKey: groupName,
	}
	return labels.Merge(labels.Merge(overridable, fromSpec), fixed)
}

func (g Group) isHead() bool { return g.Role == rayv1.HeadNode }

// rayContainer returns the container that runs Ray. The caller must know that the group has a container.
func (g Group) rayContainer() *corev1.Container { return &g.Pod.Containers[0] }

// containerIndex returns the index of the container with that name, or -1.
func containerIndex(containers []corev1.Container, name string) int {
	for i := range containers {
		if containers[i].Name == name {
			return i
		}
	}
	return -1
}
