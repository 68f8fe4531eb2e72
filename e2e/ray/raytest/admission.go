package raytest

import (
	"context"
	"errors"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/ray"
)

// StreamAdmissions sends RayClusters through the webhooks until stop, which fails the test if any was not protected.
func StreamAdmissions(t *testing.T, c *Cluster) (stop func()) {
	cluster := Example(t, "ray.yaml", c.Namespace(t))[0]
	admit := func() error {
		sent := cluster.DeepCopy()
		err := c.Create(t.Context(), sent, client.DryRunAll)
		return errors.Join(err, Want("whether it is protected", sent.GetAnnotations()[ray.ProfileAnnotation] != "", true))
	}
	Eventually(t, admit)
	ctx, cancel := context.WithCancel(t.Context())
	var sending sync.WaitGroup
	var failures []error
	sent := 0
	sending.Go(func() {
		for pace := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-pace {
			if err := admit(); err != nil {
				failures = append(failures, err)
			}
			sent++
		}
	})
	return func() {
		t.Helper()
		cancel()
		sending.Wait()
		t.Logf("%d of %d admissions failed", len(failures), sent)
		Must(t, errors.Join(failures[:min(3, len(failures))]...))
	}
}

// ClusterWebhook sends new RayClusters to a test's server.
func ClusterWebhook(configuration, name string, server *httptest.Server) *admissionv1.MutatingWebhookConfiguration {
	return &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: configuration},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name: name, AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
			ClientConfig: admissionv1.WebhookClientConfig{URL: &server.URL, CABundle: CertificateOf(server)},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{"ray.io"}, APIVersions: []string{"v1"}, Resources: []string{"rayclusters"}},
			}},
		}},
	}
}

// RegisterCodeFlare stands in for that operator's webhook, and admits everything.
func RegisterCodeFlare(t *testing.T, c *Cluster) *admissionv1.MutatingWebhookConfiguration {
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Allowed("")
	})})
	t.Cleanup(server.Close)
	registration := ClusterWebhook("codeflare-operator", "mraycluster.ray.openshift.ai", server)
	Must(t, c.Create(t.Context(), registration))
	return registration
}
