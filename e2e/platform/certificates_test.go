package platform_test

import (
	"bytes"
	"errors"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/deploy"
	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

func TestNoAdmissionFailsThroughARotationAndARollingRestart(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--install=false", "--nodes", "3")
	shipped, err := manifest.Read(deploy.Files, "keelson.yaml")
	Must(t, err)
	c.ApplyAll(t, shipped...)
	first := AwaitRollout(t, c)
	stop := raytest.StreamAdmissions(t, c)

	t.Run("the replicas run on different nodes", func(t *testing.T) {
		Must(t, Want("whether the replicas share a node", first[0].Spec.NodeName == first[1].Spec.NodeName, false))
	})
	Step(t, "a deleted CA is replaced, and only the new one is trusted", func(t *testing.T) {
		old := Read[corev1.Secret](t, c, "keelson-system", "keelson-webhook-ca")
		Must(t, c.Delete(t.Context(), old))
		c.ApplyAll(t, shipped...)
		Eventually(t, func() error {
			ca := Read[corev1.Secret](t, c, old.Namespace, old.Name).Data["tls.crt"]
			return errors.Join(
				Want("whether the CA is the old one", bytes.Equal(ca, old.Data["tls.crt"]), false),
				Want("whether it alone is trusted", bytes.Equal(caBundle(t, c), ca), true),
			)
		})
	})
	Step(t, "a rolling restart replaces both replicas", func(t *testing.T) {
		deployment := Read[appsv1.Deployment](t, c, "keelson-system", "keelson")
		c.Merge(t, deployment, `{"spec":{"template":{"metadata":{"annotations":{"example.com/restart":"1"}}}}}`)
		AwaitRollout(t, c)
		for _, pod := range first {
			Must(t, Gone(t, c, &pod)())
		}
	})
	stop()
}

// caBundle returns the certificates by which the API server trusts keelson's webhooks.
func caBundle(t *testing.T, c *Cluster) []byte {
	t.Helper()
	return Read[admissionv1.MutatingWebhookConfiguration](t, c, "", "keelson-ray").Webhooks[0].ClientConfig.CABundle
}
