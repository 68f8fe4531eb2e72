package profile_test

import (
	"strings"
	"testing"

	ct "github.com/keelson-io/keelson/modules/ray/clustertest"
)

func TestWhatWouldDefeatTheProtectionIsRefusedByField(t *testing.T) {
	for name, tc := range map[string]struct {
		manifest []byte
		want     string
	}{
		"no container": {
			manifest: ct.Manifest(ct.HeadContainers("[]")),
			want:     "headGroupSpec.template.spec.containers: Required",
		},
		"TLS switched off": {
			manifest: ct.Manifest(ct.HeadContainers("[{name: ray, env: [{name: RAY_USE_TLS, value: '0'}]}]")),
			want:     "containers[0].env: Required value: RAY_USE_TLS must be 1",
		},
		"the CA volume mounted": {
			manifest: ct.Manifest(ct.HeadContainers("[{name: ray, volumeMounts: [{name: keelson-ca, mountPath: /ca}]}]")),
			want:     "containers[0].volumeMounts: Forbidden",
		},
		"the CA Secret read": {
			manifest: ct.Manifest(ct.HeadContainers("[{name: ray, envFrom: [{secretRef: {name: demo-ca-secret-745cd1cd}}]}]")),
			want:     "holds the CA key",
		},
		"the token switched off in authOptions": {
			manifest: ct.Manifest("spec: {authOptions: {mode: disabled}}"),
			want:     "spec.authOptions.mode: Forbidden",
		},
		"the token switched off in env": {
			manifest: ct.WithEnv("{name: RAY_AUTH_MODE, value: disabled}"),
			want:     "containers[0].env: Forbidden",
		},
		"a token that nothing demands": {
			manifest: ct.WithEnv(tokenFromSecret("mine", "other")),
			want:     "RAY_AUTH_MODE must be token",
		},
		"an Ingress without a token": {
			manifest: ct.Manifest("spec: {rayVersion: 2.39.0, headGroupSpec: {enableIngress: true}}"),
			want:     "enableIngress: Forbidden",
		},
		"a Service name that the kubelet would expand": {
			manifest: ct.Manifest("spec: {headGroupSpec: {headService: {metadata: {name: $(HOME)}}}}"),
			want:     "headService.metadata.name",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, response := ct.Admit(t, ct.Config(), tc.manifest, nil)
			if response.Allowed || !strings.Contains(response.Result.Message, tc.want) {
				t.Errorf("the result is %v, want %q", response.Result, tc.want)
			}
		})
	}
}

func TestRequireTokenRefusesARayThatHasNone(t *testing.T) {
	cfg := ct.Config()
	cfg.RequireToken = true
	_, response := ct.Admit(t, cfg, ct.Manifest("spec: {rayVersion: 2.39.0}"), nil)
	ct.Expect(t, "whether it is admitted", response.Allowed, false)
}

func TestAVersionThatKeelsonWroteDoesNotVouchForAnOlderImage(t *testing.T) {
	stored := ct.Create(t, ct.Config(), withImage(ct.Manifest("spec: {rayVersion: null}"), "rayproject/ray:2.58.0"))
	for image, want := range map[string]bool{"rayproject/ray:2.46.0": false, "rayproject/ray:2.54.0": true} {
		_, response := ct.Admit(t, ct.Config(), withImage(stored, image), stored)
		ct.Expect(t, "whether "+image+" is admitted", response.Allowed, want)
	}
}
