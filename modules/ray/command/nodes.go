package command

import (
	"context"
	"fmt"
	"maps"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// share is the pods that one RayCluster has on a node.
type share struct {
	cluster client.ObjectKey
	head    string
	workers []string
}

// sharesOf is in order of the clusters' names.
func sharesOf(pods []*corev1.Pod) (shares []share) {
	byCluster := map[string]share{}
	for _, pod := range pods {
		key := client.ObjectKey{Namespace: pod.Namespace, Name: pod.Labels[utils.RayClusterLabelKey]}
		s := byCluster[key.String()]
		s.cluster = key
		switch rayv1.RayNodeType(pod.Labels[utils.RayNodeTypeLabelKey]) {
		case rayv1.HeadNode:
			s.head = pod.Name
		case rayv1.WorkerNode:
			s.workers = append(s.workers, pod.Name)
		default:
			continue
		}
		byCluster[key.String()] = s
	}
	for _, name := range slices.Sorted(maps.Keys(byCluster)) {
		shares = append(shares, byCluster[name])
	}
	return shares
}

// DescribeNode adds the heads and workers on a node.
func DescribeNode(_ context.Context, _ module.Cluster, _ settings.Config, node module.Node, findings *module.Findings) error {
	for _, s := range sharesOf(node.Pods) {
		if s.head != "" {
			findings.Notef("the head of RayCluster %s: %s", s.cluster, s.head)
		}
		if len(s.workers) > 0 {
			findings.Notef("%d worker(s) of RayCluster %s: %s", len(s.workers), s.cluster, module.TruncatedList(s.workers))
		}
	}
	return nil
}

// headWeight makes the loss of a cluster count for more than that of a few single pods.
const headWeight = 10

// PlanDrain adds the heads that would die, and the workers that would be replaced.
func PlanDrain(ctx context.Context, c module.Cluster, _ settings.Config, drain *module.Drain) error {
	for _, node := range drain.Nodes {
		for _, s := range sharesOf(node.PodsToEvict()) {
			if s.head == "" {
				drain.Addf(node.Name, module.Harmless, "RayCluster %s loses %d worker(s), and their tasks and actors, until KubeRay replaces them",
					s.cluster, len(s.workers))
				continue
			}
			cluster := &rayv1.RayCluster{}
			if err := c.Get(ctx, s.cluster, cluster); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
				return fmt.Errorf("read RayCluster %s: %w", s.cluster, err)
			}
			effect := module.Effect{Severity: module.Harms, Weight: headWeight}
			effect.Text = fmt.Sprintf("the head of RayCluster %s dies, and all of the cluster's jobs and actors with it", s.cluster)
			if utils.IsGCSFaultToleranceEnabled(&cluster.Spec, cluster.Annotations) {
				effect.Weight = 1
				effect.Text = fmt.Sprintf("the head of RayCluster %s dies with the drivers on it; GCS fault tolerance keeps the workers", s.cluster)
			}
			drain.Add(node.Name, effect)
		}
	}
	return nil
}
