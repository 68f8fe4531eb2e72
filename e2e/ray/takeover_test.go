package ray_test

import (
	"errors"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/ray"
)

func TestRayStandsDownOnlyWhileCodeFlareSeesEveryCluster(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "0")
	ours, _ := raytest.CreateCluster(t, c, c.Namespace(t))
	policy := Read[networkingv1.NetworkPolicy](t, c, ours.Namespace, raytest.DemoHeadPolicy)
	newClusterIsOurs := func(want bool, says ...string) func() error {
		return func() error {
			cluster, heard := raytest.CreateCluster(t, c, c.Namespace(t))
			return errors.Join(Want("whether it has our profile", cluster.Annotations[ray.ProfileAnnotation] != "", want), Contains(heard, says...))
		}
	}

	registration := raytest.RegisterCodeFlare(t, c)
	Eventually(t, newClusterIsOurs(false, "stands down", registration.Name))
	Must(t, c.Delete(t.Context(), policy))
	c.AwaitEvent(t, ours.Namespace, "UpstreamOperatorLive", registration.Name)
	Must(t, Refused(c.Get(t.Context(), client.ObjectKeyFromObject(policy), policy), "not found"))

	Must(t, c.Patch(t.Context(), registration, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"add","path":"/webhooks/0/failurePolicy","value":"Ignore"}]`))))
	Eventually(t, newClusterIsOurs(true))
	Read[networkingv1.NetworkPolicy](t, c, ours.Namespace, raytest.DemoHeadPolicy)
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
