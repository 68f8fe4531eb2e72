// Package clustertest builds RayCluster manifests for the module's unit tests, and sends them through the webhooks
// as an API server would.
package clustertest

import (
	"context"
	"encoding/json"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/modules/platform/health"
	"github.com/keelson-io/keelson/modules/platform/lenient"
	"github.com/keelson-io/keelson/modules/ray/lookup"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/settings"
	"github.com/keelson-io/keelson/modules/ray/webhook"
)

// These are pieces of YAML for Manifest and Edit.
const (
	PodTemplate  = "{spec: {containers: [{name: ray, image: ray}]}}"
	WorkerGroup  = "{groupName: a, minReplicas: 0, maxReplicas: 1, template: " + PodTemplate + "}"
	OfRayJob     = "metadata: {labels: {ray.io/originated-from-crd: RayJob, ray.io/originated-from-cr-name: mine}}"
	OfRayService = "metadata: {labels: {ray.io/originated-from-crd: RayService}}"
)

// Must panics on an error, which in a fixture is a mistake in the test.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Expect fails the test if got differs from want.
func Expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Manifest returns the JSON of cluster "demo" in namespace "ns", with one worker group and with the edits applied.
func Manifest(edits ...string) []byte {
	const base = "{metadata: {name: demo, namespace: ns}, spec: {rayVersion: 2.54.0, " +
		"headGroupSpec: {template: " + PodTemplate + "}, workerGroupSpecs: [" + WorkerGroup + "]}}"
	return Edit(Edit([]byte("{}"), base), edits...)
}

// Edit applies merge patches, which are written in YAML.
func Edit(manifest []byte, edits ...string) []byte {
	for _, edit := range edits {
		manifest = Must(jsonpatch.MergePatch(manifest, Must(yaml.YAMLToJSON([]byte(edit)))))
	}
	// A merge leaves the keys in random order. This sorts them, so that equal manifests are equal texts.
	return Must(yaml.YAMLToJSON(manifest))
}

// HeadContainers is an edit that replaces the head's containers.
func HeadContainers(list string) string {
	return "spec: {headGroupSpec: {template: {spec: {containers: " + list + "}}}}"
}

// WithEnv is a cluster with no workers, whose head has these variables.
func WithEnv(env string) []byte {
	return Manifest("spec: {workerGroupSpecs: null}", HeadContainers("[{name: ray, env: ["+env+"]}]"))
}

// Decode decodes a manifest as the daemon's cache does.
func Decode(manifest []byte) *rayv1.RayCluster {
	cluster := &rayv1.RayCluster{}
	Must(lenient.Decode(manifest, cluster))
	return cluster
}

// ProfileOf returns the profile that is stored in a manifest.
func ProfileOf(manifest []byte) profile.Profile {
	prof, _ := profile.Stored(Decode(manifest))
	return prof
}

// Apply applies a patch to an object's JSON.
func Apply(manifest []byte, p profile.Patch) []byte {
	if len(p) == 0 {
		return manifest
	}
	return Must(Must(jsonpatch.DecodePatch(Must(json.Marshal(p)))).Apply(manifest))
}

// Config is the default settings, except that podInjection is off, so that a test finds everything in the spec.
func Config() *settings.Config {
	cfg := settings.Default()
	cfg.PodInjection = false
	return &cfg
}

// PublishingConfig publishes clusters on plain Kubernetes.
func PublishingConfig() *settings.Config {
	cfg := Config()
	cfg.IngressDomain = "example.com"
	cfg.Ingress.TLSSecretName = "wildcard"
	cfg.ImagePullSecrets = []string{"pull"}
	return cfg
}

// OpenShiftConfig publishes clusters behind OpenShift's login.
func OpenShiftConfig() *settings.Config {
	cfg := PublishingConfig()
	cfg.OAuthProxyImage = "proxy"
	return cfg
}

// Lookups stands for a Kubernetes cluster that has a recent KubeRay and nothing else.
type Lookups struct{ OpenShift bool }

// CRDFields implements lookup.Interface.
func (Lookups) CRDFields(context.Context) (profile.CRDFields, error) {
	return profile.CRDFields{AuthOptions: true, SecretName: true}, nil
}

// CodeFlare implements lookup.Interface.
func (Lookups) CodeFlare(context.Context) (lookup.CodeFlare, error) { return lookup.CodeFlare{}, nil }

// LimitRanges implements lookup.Interface.
func (Lookups) LimitRanges(context.Context, string) ([]corev1.LimitRange, error) { return nil, nil }

// TokenSecretLacksKey implements lookup.Interface.
func (Lookups) TokenSecretLacksKey(context.Context, *rayv1.RayCluster) bool { return false }

// IsOpenShift implements lookup.Interface.
func (l Lookups) IsOpenShift() (bool, error) { return l.OpenShift, nil }

// Handler returns the webhooks of a healthy module. It runs on OpenShift if the settings have the proxy's image.
func Handler(cfg *settings.Config) *webhook.Clusters {
	return &webhook.Clusters{Config: cfg, Lookups: Lookups{OpenShift: cfg.OAuthProxyImage != ""}, Health: &health.Module{}}
}

// Request is a request to create an object, or to update it if old is not nil.
func Request(manifest, old []byte) admission.Request {
	var req admission.Request
	req.Namespace = "ns"
	req.Operation = admissionv1.Create
	req.Object.Raw = manifest
	if old != nil {
		req.Operation = admissionv1.Update
		req.OldObject.Raw = old
	}
	return req
}

// Admit runs both webhooks, and returns what would be stored. It fails the test if a second mutation changes
// anything, or if the validating webhook refuses what the mutating one has made.
func Admit(t *testing.T, cfg *settings.Config, manifest, old []byte) (stored []byte, response admission.Response) {
	t.Helper()
	handler := Handler(cfg)
	response = handler.Mutate(t.Context(), Request(manifest, old))
	if !response.Allowed {
		return nil, response
	}
	stored = Apply(manifest, response.Patches)
	if again := handler.Mutate(t.Context(), Request(stored, old)); len(again.Patches) > 0 {
		t.Errorf("mutating twice adds %v", again.Patches)
	}
	response = handler.Validate(t.Context(), Request(stored, old))
	if !response.Allowed {
		t.Errorf("the mutated cluster is refused: %s", response.Result.Message)
	}
	return stored, response
}

// Create is Admit for a new cluster that must be admitted.
func Create(t *testing.T, cfg *settings.Config, manifest []byte) []byte {
	t.Helper()
	return Update(t, cfg, manifest, nil)
}

// Update is Admit for an update that must be admitted.
func Update(t *testing.T, cfg *settings.Config, manifest, old []byte) []byte {
	t.Helper()
	stored, response := Admit(t, cfg, manifest, old)
	if !response.Allowed {
		t.Fatalf("%s is refused: %s", manifest, response.Result.Message)
	}
	return stored
}
