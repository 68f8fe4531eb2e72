package e2e

import (
	"context"
	"errors"
	"net/http/httptest"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/ray"
)

// registerCodeFlare stands in for that operator's webhook, and admits everything.
func registerCodeFlare(t *testing.T, c *Cluster) *admissionv1.MutatingWebhookConfiguration {
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Allowed("")
	})})
	t.Cleanup(server.Close)
	registration := clusterWebhook("codeflare-operator", "mraycluster.ray.openshift.ai", server)
	Must(t, c.Create(t.Context(), registration))
	return registration
}

func TestRayStandsDownOnlyWhileCodeFlareSeesEveryCluster(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "0")
	ours, _ := createRay(t, c, c.Namespace(t))
	policy := Read[networkingv1.NetworkPolicy](t, c, ours.Namespace, demoHeadPolicy)
	newClusterIsOurs := func(want bool, says ...string) func() error {
		return func() error {
			cluster, heard := createRay(t, c, c.Namespace(t))
			return errors.Join(Want("whether it has our profile", cluster.Annotations[ray.ProfileAnnotation] != "", want), contains(heard, says...))
		}
	}

	registration := registerCodeFlare(t, c)
	Eventually(t, newClusterIsOurs(false, "stands down", registration.Name))
	Must(t, c.Delete(t.Context(), policy))
	c.AwaitEvent(t, ours.Namespace, "UpstreamOperatorLive", registration.Name)
	Must(t, refused(c.Get(t.Context(), client.ObjectKeyFromObject(policy), policy), "not found"))

	Must(t, c.Patch(t.Context(), registration, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"add","path":"/webhooks/0/failurePolicy","value":"Ignore"}]`))))
	Eventually(t, newClusterIsOurs(true))
	Read[networkingv1.NetworkPolicy](t, c, ours.Namespace, demoHeadPolicy)
}

func TestRayRefusesAWriteThroughTheVersionThatDropsTheToken(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "0", "--crds=false")
	installFromModule(t, c, "github.com/ray-project/kuberay/ray-operator", "config/crd/bases/ray.io_rayclusters.yaml")
	cluster, _ := createRay(t, c, "default")
	old := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "ray.io/v1alpha1", "kind": "RayCluster"}}
	Eventually(t, func() error { return c.Get(t.Context(), client.ObjectKeyFromObject(cluster), old) })
	old.SetLabels(map[string]string{"edited": "true"})
	Must(t, refused(c.Update(t.Context(), old), "would drop spec.authOptions"))
}
