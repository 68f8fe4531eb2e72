package ray

import (
	"iter"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// group is the head or one worker group.
type group struct {
	head   bool
	name   string
	pod    *corev1.PodSpec
	meta   *metav1.ObjectMeta
	params map[string]string
	// nodeLabels are for Ray, and KubeRay puts them on the pods too.
	nodeLabels map[string]string
	// path and pointer both locate pod: for errors, and for patches.
	path    *field.Path
	pointer pointer
}

// ray is the Ray container. checkShape has made sure that there is one.
func (g group) ray() *corev1.Container { return &g.pod.Containers[0] }

func (g group) role() rayv1.RayNodeType {
	if g.head {
		return rayv1.HeadNode
	}
	return rayv1.WorkerNode
}

// in finds the same group in another version of the cluster, which may be nil.
func (g group) in(cluster *rayv1.RayCluster) (group, bool) {
	if cluster != nil {
		for other := range groups(cluster) {
			if other.head == g.head && other.name == g.name {
				return other, true
			}
		}
	}
	return group{}, false
}

func groups(cluster *rayv1.RayCluster) iter.Seq[group] {
	return func(yield func(group) bool) {
		head := &cluster.Spec.HeadGroupSpec
		if !yield(group{
			head: true, pod: &head.Template.Spec, meta: &head.Template.ObjectMeta, params: head.RayStartParams, nodeLabels: head.Labels,
			path:    field.NewPath("spec", "headGroupSpec", "template", "spec"),
			pointer: "/spec/headGroupSpec/template/spec",
		}) {
			return
		}
		for i := range cluster.Spec.WorkerGroupSpecs {
			workers := &cluster.Spec.WorkerGroupSpecs[i]
			if !yield(group{
				name: workers.GroupName, pod: &workers.Template.Spec, meta: &workers.Template.ObjectMeta, params: workers.RayStartParams, nodeLabels: workers.Labels,
				path:    field.NewPath("spec", "workerGroupSpecs").Index(i).Child("template", "spec"),
				pointer: pointer("/spec/workerGroupSpecs").index(i) + "/template/spec",
			}) {
				return
			}
		}
	}
}
