package ray_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// Three nodes have six zones, and each cluster needs four. By totals, both would fit.
func TestRayClustersWithRoomForOneAndAHalfStartOneAfterTheOther(t *testing.T) {
	profiles := "modules: {scheduler: {profiles: [{schedulerName: keelson}, {schedulerName: scheduler-plugins-scheduler}]}}"
	c := bin.Start(t, "--nodes", "3", "--config", ConfigFile(t, profiles))
	raytest.RunKubeRayWith(t, c, "scheduler-plugins")
	namespace := c.Namespace(t)
	clusters := map[string]*unstructured.Unstructured{}
	for _, name := range []string{"one", "two"} {
		const template = `{spec: {containers: [{name: ray, image: "ray:2.54.0", resources: {limits: {cpu: 10, memory: 4Gi}}}]}}`
		clusters[name] = FromYAML(t, namespace, fmt.Sprintf(`{apiVersion: ray.io/v1, kind: RayCluster,
  metadata: {name: %s, labels: {ray.io/gang-scheduling-enabled: "true"}},
  spec: {rayVersion: 2.54.0, headGroupSpec: {template: %s},
    workerGroupSpecs: [{groupName: w, replicas: 3, minReplicas: 3, maxReplicas: 3, template: %[2]s}]}}`, name, template))
		c.ApplyAll(t, clusters[name])
	}
	count := func(cluster string, match func(*corev1.Pod) bool) (n int) {
		for _, pod := range c.Pods(t, namespace, client.MatchingLabels{utils.RayClusterLabelKey: cluster}) {
			if match(&pod) {
				n++
			}
		}
		return n
	}
	running := func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }
	refused := func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == "" && Contains(WhyPending(pod), "needs 4 members at once") == nil
	}

	first, second := "one", "two"
	Eventually(t, func() error {
		if count(second, running) > 0 {
			first, second = second, first
		}
		return errors.Join(Want("running pods of the first", count(first, running), 4), Want("refused pods of the second", count(second, refused), 4))
	})
	Must(t, c.Delete(t.Context(), clusters[first]))
	Eventually(t, func() error { return Want("running pods of the second", count(second, running), 4) })
}
