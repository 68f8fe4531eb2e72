package ray_test

import (
	"testing"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

func TestRayCountsAsHavingNoTokenUnderACRDThatDropsIt(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "0")
	crd := FromYAML(t, "", "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: rayclusters.ray.io}}")
	Must(t, jsonPatch(t, c, crd, `[{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/authOptions"}]`))

	var cluster *rayv1.RayCluster
	step(t, "admission warns", func(t *testing.T) {
		Eventually(t, func() error {
			var warnings string
			cluster, warnings = raytest.CreateCluster(t, c, c.Namespace(t))
			return Contains(warnings, "CRD is too old")
		})
	})
	t.Run("the dashboard is closed to the namespace", func(t *testing.T) {
		Read[networkingv1.NetworkPolicy](t, c, cluster.Namespace, raytest.DemoHeadPolicy)
		raytest.AwaitOpenPorts(t, c, cluster.Namespace, "demo", cluster.Namespace, "client serve")
	})
	t.Run("enableIngress is refused", func(t *testing.T) {
		Must(t, Refused(c.TryMerge(t.Context(), cluster, `{"spec":{"headGroupSpec":{"enableIngress":true}}}`), "no token auth"))
	})
}

func TestRayRefusesAWriteThroughTheVersionThatDropsTheToken(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "0", "--crds=false")
	InstallCRDsFromModule(t, c, "github.com/ray-project/kuberay/ray-operator", "config/crd/bases/ray.io_rayclusters.yaml")
	cluster, _ := raytest.CreateCluster(t, c, "default")
	old := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "ray.io/v1alpha1", "kind": "RayCluster"}}
	Eventually(t, func() error { return c.Get(t.Context(), client.ObjectKeyFromObject(cluster), old) })
	old.SetLabels(map[string]string{"edited": "true"})
	Must(t, Refused(c.Update(t.Context(), old), "would drop spec.authOptions"))
}
