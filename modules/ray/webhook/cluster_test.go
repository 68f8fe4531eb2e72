package webhook_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/go-logr/logr/funcr"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/modules/platform/actionlog"
	ct "github.com/keelson-io/keelson/modules/ray/clustertest"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

func expectRefusal(t *testing.T, response admission.Response, want string) {
	t.Helper()
	if response.Allowed || !strings.Contains(response.Result.Message, want) {
		t.Errorf("the result is %v, want a refusal that says %q", response.Result, want)
	}
}

// headCPU is an edit that sets the head's pod-level CPU request.
func headCPU(amount string) string {
	return "spec: {headGroupSpec: {template: {spec: {resources: {requests: {cpu: '" + amount + "'}}}}}}"
}

// recordActions returns an action log, and the lines that it has been given.
func recordActions(t *testing.T) (actionlog.Log, *[]string) {
	scheme := runtime.NewScheme()
	if err := rayv1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	var lines []string
	log := funcr.New(func(_, line string) { lines = append(lines, line) }, funcr.Options{})
	return actionlog.New(log, scheme), &lines
}

func TestAClusterIsLeftAloneWhereNothingIsEnforced(t *testing.T) {
	elsewhere := ct.Config()
	elsewhere.Namespaces = []string{"other"}
	warning := ct.Config()
	warning.WarnNamespaces = []string{"ns"}
	manifest := ct.Manifest("spec: {rayVersion: 2.39.0}")
	for _, cfg := range []*settings.Config{elsewhere, warning} {
		ct.Expect(t, "the cluster", string(ct.Create(t, cfg, manifest)), string(manifest))
	}
}

func TestAClusterThatPredatesKeelsonIsLeftAlone(t *testing.T) {
	manifest := ct.Manifest()
	ct.Expect(t, "the cluster", string(ct.Update(t, ct.Config(), manifest, manifest)), string(manifest))
}

func TestAWriteThroughAVersionThatWouldDropTheTokenIsRefused(t *testing.T) {
	converted := ct.Edit(ct.Create(t, ct.Config(), ct.Manifest()), "spec: {authOptions: null}")
	req := ct.Request(converted, converted)
	req.RequestKind = &metav1.GroupVersionKind{Version: "v1alpha1"}
	expectRefusal(t, ct.Handler(ct.Config()).Mutate(t.Context(), req), "would drop spec.authOptions")
}

func TestValidationCatchesAWebhookThatUndidTheProtection(t *testing.T) {
	undone := ct.Edit(ct.Create(t, ct.Config(), ct.Manifest()), "spec: {headGroupSpec: {template: {spec: {volumes: null}}}}")
	expectRefusal(t, ct.Handler(ct.Config()).Validate(t.Context(), ct.Request(undone, nil)), "/spec/headGroupSpec/template/spec/volumes")
}

func TestOnlyANewFieldThatCannotBeDecodedIsRefused(t *testing.T) {
	const cpuField = "spec.headGroupSpec.template.spec.resources.requests.cpu: Invalid value: "
	whole := ct.Create(t, ct.Config(), ct.Manifest())
	broken := ct.Edit(whole, headCPU("1e0.5"))
	for name, tc := range map[string]struct {
		manifest, old []byte
		refusal       string
	}{
		"a new cluster with a bad quantity": {
			manifest: ct.Manifest(ct.HeadContainers("[{name: ray, resources: {limits: {cpu: 1, memory: 4GB}}}]")),
			refusal:  `spec.headGroupSpec.template.spec.containers[0].resources.limits.memory: Invalid value: "4GB"`,
		},
		"an update that adds a bad field":   {manifest: broken, old: whole, refusal: cpuField + `"1e0.5"`},
		"an update to another bad value":    {manifest: ct.Edit(whole, headCPU("2e0.5")), old: broken, refusal: cpuField + `"2e0.5"`},
		"an update that corrects the field": {manifest: ct.Edit(whole, headCPU("1")), old: broken},
		"an update of another field":        {manifest: ct.Edit(broken, "spec: {rayVersion: 2.58.0}"), old: broken},
		"an update during deletion": {
			manifest: ct.Edit(whole, headCPU("2e0.5"), "metadata: {deletionTimestamp: '2027-01-01T00:00:00Z'}"),
			old:      broken,
		},
		"an update that would also shed the token": {
			manifest: ct.Edit(broken, "spec: {authOptions: {mode: disabled}}"),
			old:      broken,
			refusal:  "spec.authOptions.mode",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if tc.refusal == "" {
				ct.Update(t, ct.Config(), tc.manifest, tc.old)
				return
			}
			_, response := ct.Admit(t, ct.Config(), tc.manifest, tc.old)
			expectRefusal(t, response, tc.refusal)
		})
	}
}

func TestAClusterThatCannotBeDecodedKeepsItsProtectionWhenItsManifestIsApplied(t *testing.T) {
	broken := ct.Edit(ct.Create(t, ct.Config(), ct.Manifest()), headCPU("1e0.5"))
	updated := ct.Update(t, ct.Config(), ct.Manifest(headCPU("1e0.5")), broken)
	ct.Expect(t, "the cluster", ct.Decode(updated), ct.Decode(broken))
}

func TestADegradedModuleRefusesOnlyNewClustersThatItWouldProtect(t *testing.T) {
	const problem = "may not create networkpolicies"
	stored := ct.Create(t, ct.Config(), ct.Manifest())
	warning := ct.Config()
	warning.WarnNamespaces = []string{"ns"}
	for name, tc := range map[string]struct {
		cfg     *settings.Config
		req     admission.Request
		refused bool
	}{
		"a new cluster":                 {cfg: ct.Config(), req: ct.Request(stored, nil), refused: true},
		"an update":                     {cfg: ct.Config(), req: ct.Request(ct.Edit(stored, "spec: {rayVersion: 2.58.0}"), stored)},
		"a cluster in a warn namespace": {cfg: warning, req: ct.Request(ct.Manifest(), nil)},
		"a cluster for MultiKueue":      {cfg: ct.Config(), req: ct.Request(ct.Manifest("spec: {managedBy: kueue.x-k8s.io/multikueue}"), nil)},
	} {
		t.Run(name, func(t *testing.T) {
			handler := ct.Handler(tc.cfg)
			for _, webhook := range []func(context.Context, admission.Request) admission.Response{handler.Mutate, handler.Validate} {
				handler.Health.SetProblem("test", errors.New(problem))
				if response := webhook(t.Context(), tc.req); tc.refused {
					expectRefusal(t, response, problem)
				} else {
					ct.Expect(t, "whether it is admitted", response.Allowed, true)
				}
				handler.Health.SetProblem("test", nil)
				ct.Expect(t, "whether it is admitted after the recovery", webhook(t.Context(), tc.req).Allowed, true)
			}
		})
	}
}

func TestEachMutationIsLoggedOnce(t *testing.T) {
	stored := ct.Create(t, ct.Config(), ct.Manifest())
	dryRun := ct.Request(ct.Manifest(), nil)
	dryRun.DryRun = new(true)
	for name, tc := range map[string]struct {
		req admission.Request
		// reason is empty if nothing may be logged.
		reason string
	}{
		"a new cluster":                  {req: ct.Request(ct.Manifest(), nil), reason: "auth token and TLS keelson"},
		"an update that removes TLS":     {req: ct.Request(ct.Manifest(), stored), reason: "to keep its protection"},
		"a dry run":                      {req: dryRun},
		"a second call for a new one":    {req: ct.Request(stored, nil)},
		"an update that needs no repair": {req: ct.Request(stored, stored)},
	} {
		t.Run(name, func(t *testing.T) {
			actions, lines := recordActions(t)
			handler := ct.Handler(ct.Config())
			handler.Actions = actions
			ct.Expect(t, "whether it is admitted", handler.Mutate(t.Context(), tc.req).Allowed, true)
			if tc.reason == "" {
				ct.Expect(t, "the log", *lines, nil)
				return
			}
			if len(*lines) != 1 || !strings.Contains((*lines)[0], `"object"="ns/demo"`) || !strings.Contains((*lines)[0], tc.reason) {
				t.Errorf("the log is %q, want one line about ns/demo that says %q", *lines, tc.reason)
			}
		})
	}
}
