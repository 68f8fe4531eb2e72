package ray_test

import (
	"errors"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/ray"
)

func TestRayPausesOnlyWhileCodeFlareSeesEveryCluster(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "0")
	ours, _ := raytest.CreateCluster(t, c, c.Namespace(t))
	policy := Read[networkingv1.NetworkPolicy](t, c, ours.Namespace, raytest.DemoHeadPolicy)
	awaitNewClusterIsOurs := func(t *testing.T, want bool, warnings ...string) {
		t.Helper()
		Eventually(t, func() error {
			cluster, heard := raytest.CreateCluster(t, c, c.Namespace(t))
			hasProfile := cluster.Annotations[ray.ProfileAnnotation] != ""
			return errors.Join(Want("whether it has keelson's profile", hasProfile, want), Contains(heard, warnings...))
		})
	}
	codeFlare := raytest.RegisterCodeFlare(t, c)

	step(t, "a new cluster is left to CodeFlare", func(t *testing.T) {
		awaitNewClusterIsOurs(t, false, "keelson pauses", codeFlare.Name)
	})
	step(t, "nothing is written for an existing cluster", func(t *testing.T) {
		Must(t, c.Delete(t.Context(), policy))
		c.AwaitEvent(t, ours.Namespace, "UpstreamOperatorLive", codeFlare.Name)
		Must(t, Refused(c.Get(t.Context(), client.ObjectKeyFromObject(policy), policy), "not found"))
	})
	step(t, "keelson resumes once CodeFlare's webhook fails open", func(t *testing.T) {
		Must(t, jsonPatch(t, c, codeFlare, `[{"op":"add","path":"/webhooks/0/failurePolicy","value":"Ignore"}]`))
		awaitNewClusterIsOurs(t, true)
		Read[networkingv1.NetworkPolicy](t, c, ours.Namespace, raytest.DemoHeadPolicy)
	})
}
