package ray_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// revoke removes verbs on a resource from ray's ClusterRole. With no verbs, it removes all of them.
func revoke(t *testing.T, c *Cluster, resource string, verbs ...string) (restore func()) {
	setRules := func(rules []rbacv1.PolicyRule) {
		role := Read[rbacv1.ClusterRole](t, c, "", "keelson-ray")
		role.Rules = rules
		Must(t, c.Update(t.Context(), role))
	}
	original := Read[rbacv1.ClusterRole](t, c, "", "keelson-ray").Rules
	var single []rbacv1.PolicyRule
	for _, rule := range original {
		single = append(single, rbacvalidation.BreakdownRule(rule)...)
	}
	setRules(slices.DeleteFunc(single, func(rule rbacv1.PolicyRule) bool {
		return rule.Resources[0] == resource && (len(verbs) == 0 || slices.Contains(verbs, rule.Verbs[0]))
	}))
	return func() { setRules(original) }
}

// admitOn asks one replica to admit a new cluster. The API server would choose the replica itself.
func admitOn(t *testing.T, c *Cluster, replica *daemon.Process) error {
	t.Helper()
	webhook := Read[admissionregistrationv1.MutatingWebhookConfiguration](t, c, "", "keelson-ray").Webhooks[0].ClientConfig
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(webhook.CABundle)
	transport := &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{RootCAs: roots, ServerName: webhook.Service.Name + "." + webhook.Service.Namespace + ".svc"},
	}
	review := admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID:       "test",
			Namespace: "default",
			Operation: admissionv1.Create,
			DryRun:    new(true),
			Object:    runtime.RawExtension{Object: Example(t, "ray.yaml", "default")[0]},
		},
	}
	body, err := json.Marshal(review)
	Must(t, err)
	url := "https://" + replica.Address("webhook") + *webhook.Service.Path
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, bytes.NewReader(body))
	Must(t, err)
	req.Header.Set("Content-Type", "application/json")
	resp, err := transport.RoundTrip(req)
	Must(t, err)
	defer resp.Body.Close()
	Must(t, json.NewDecoder(resp.Body).Decode(&review))
	if !review.Response.Allowed {
		return errors.New(review.Response.Result.Message)
	}
	return nil
}

func TestRayAdmitsNoClusterThatItCannotProtect(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "0", "--nodes", "0")
	c.RightsMayLapse = true
	warnOnly := c.Namespace(t)
	settings := "warnNamespaces: [" + warnOnly + "]"
	replicas := []*daemon.Process{rayDaemon(t, c, settings), rayDaemon(t, c, settings)}
	awaitRefusals := func(t *testing.T, reason string) {
		t.Helper()
		for _, replica := range replicas {
			Eventually(t, func() error { return Refused(admitOn(t, c, replica), "degraded", reason) })
		}
		Eventually(t, func() error {
			return Refused(c.Create(t.Context(), Example(t, "ray.yaml", "default")[0], client.DryRunAll), "degraded", reason)
		})
	}
	awaitRecovery := func(t *testing.T) {
		t.Helper()
		for _, replica := range replicas {
			Eventually(t, func() error { return admitOn(t, c, replica) })
		}
		expectNewClusterIsProtected(t, c)
	}
	existing, _ := raytest.CreateCluster(t, c, c.Namespace(t))
	other, _ := raytest.CreateCluster(t, c, c.Namespace(t))
	awaitProtection(t, c, existing.Namespace)
	awaitProtection(t, c, other.Namespace)

	restore := revoke(t, c, "networkpolicies", "create")
	step(t, "without a permission, every replica refuses new clusters and says why", func(t *testing.T) {
		awaitRefusals(t, "create networkpolicies")
	})
	step(t, "a cluster is still admitted where keelson only warns", func(t *testing.T) {
		Must(t, c.Create(t.Context(), Example(t, "ray.yaml", warnOnly)[0]))
	})
	step(t, "an existing cluster can be scaled, edited and deleted", func(t *testing.T) {
		Must(t, jsonPatch(t, c, existing, `[{"op":"replace","path":"/spec/workerGroupSpecs/0/replicas","value":3}]`))
		c.Merge(t, existing, `{"spec":{"rayVersion":"2.58.0"}}`)
		Must(t, c.Delete(t.Context(), existing))
		Eventually(t, Gone(t, c, existing))
	})
	restore()
	step(t, "new clusters are admitted again once the permission is back", awaitRecovery)

	restore = revoke(t, c, "ingresses")
	for _, replica := range replicas {
		Must(t, replica.Stop())
	}
	replicas = []*daemon.Process{rayDaemon(t, c, settings)}
	step(t, "a replica that starts without Ingresses refuses new clusters", func(t *testing.T) {
		awaitRefusals(t, "ingresses")
	})
	step(t, "it still restores the policy of an existing cluster", func(t *testing.T) {
		Must(t, c.Delete(t.Context(), Read[networkingv1.NetworkPolicy](t, c, other.Namespace, raytest.DemoHeadPolicy)))
		awaitProtection(t, c, other.Namespace)
	})
	restore()
	step(t, "it recovers by itself", awaitRecovery)

	restore = revoke(t, c, "rayclusters", "list", "watch")
	Must(t, replicas[0].Stop())
	replicas = []*daemon.Process{rayDaemon(t, c, settings)}
	hasUnprotectedSeries := func(t *testing.T) bool {
		return c.Scrape(t, replicas[0])["keelson_ray_unprotected_clusters"] != nil
	}
	step(t, "unprotected clusters are not counted while clusters cannot be listed", func(t *testing.T) {
		awaitRefusals(t, "rayclusters")
		Must(t, Want("whether there is a series", hasUnprotectedSeries(t), false))
		restore()
		Eventually(t, func() error { return Want("whether there is a series", hasUnprotectedSeries(t), true) })
	})
}

func TestRayIsDegradedWhileItCannotTellWhetherThisIsOpenShift(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "0", "--nodes", "0")
	// The Service does not exist, so the API server answers for this API with 503, and dials nothing.
	routeAPI := FromYAML(t, "", `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.route.openshift.io}, `+
		`spec: {group: route.openshift.io, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: absent}}}`)
	namespace := c.Namespace(t)
	Must(t, c.Create(t.Context(), routeAPI))
	Eventually(t, func() error {
		_, err := c.Kube.Discovery().ServerResourcesForGroupVersion("route.openshift.io/v1")
		return Refused(err, "unable to handle the request")
	})
	keelson := rayDaemon(t, c, "")

	step(t, "the daemon runs, and refuses new clusters", func(t *testing.T) {
		awaitDegraded(t, c, true, keelson)
		Eventually(t, func() error {
			return Refused(c.Create(t.Context(), Example(t, "ray.yaml", namespace)[0]), "whether this is OpenShift")
		})
	})
	step(t, "it recovers once discovery answers", func(t *testing.T) {
		Must(t, c.Delete(t.Context(), routeAPI))
		awaitDegraded(t, c, false, keelson)
		expectNewClusterIsProtected(t, c)
	})
}
