package profile_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"

	ct "github.com/keelson-io/keelson/modules/ray/clustertest"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

const tokenMode = "{name: RAY_AUTH_MODE, value: token}, "

func tokenFromSecret(secret, key string) string {
	return fmt.Sprintf("{name: RAY_AUTH_TOKEN, valueFrom: {secretKeyRef: {name: %s, key: %s}}}", secret, key)
}

func withImage(manifest []byte, image string) []byte {
	cluster := ct.Decode(manifest)
	cluster.Spec.HeadGroupSpec.Template.Spec.Containers[0].Image = image
	return ct.Must(json.Marshal(cluster))
}

func TestTheProfileFollowsWhatTheClusterCanDo(t *testing.T) {
	const versionInImage = "spec: {rayVersion: null, headGroupSpec: {template: {spec: {containers: " +
		"[{name: ray, image: 'rayproject/ray:2.54.0-py311'}]}}}}"
	const forgedProfile = `metadata: {annotations: {keelson.io/ray-profile: '{"auth":"none","tls":"none"}'}}`
	for edit, want := range map[string]string{
		"{}":                                         "token keelson []",
		"spec: {workerGroupSpecs: null}":             "token keelson []",
		"spec: {authOptions: {secretName: s}}":       "token keelson []",
		"spec: {rayVersion: 2.52.1}":                 "token keelson [before Ray 2.54",
		"spec: {rayVersion: 2.39.0}":                 "none keelson [no token auth",
		"spec: {rayVersion: null}":                   "none keelson [no token auth",
		versionInImage:                               "token keelson []",
		"spec: {tlsOptions: {enabled: true}}":        "token kuberay []",
		forgedProfile:                                "token keelson []",
		"metadata: {name: null, generateName: job-}": "token keelson []",
	} {
		stored, response := ct.Admit(t, ct.Config(), ct.Manifest(edit), nil)
		cluster := ct.Decode(stored)
		prof := ct.ProfileOf(stored)
		if got := fmt.Sprint(prof.Auth, " ", prof.TLS, " ", response.Warnings); !strings.HasPrefix(got, want) {
			t.Errorf("%s gives %s, want %s", edit, got, want)
		}
		ct.Expect(t, "whether "+edit+" has token auth", utils.IsAuthEnabled(&cluster.Spec), prof.Auth == profile.AuthToken)
		if err := utils.ValidateRayClusterSpec(&cluster.Spec, nil); err != nil && prof.TLS != profile.TLSKubeRay {
			t.Errorf("%s: KubeRay would refuse the result: %v", edit, err)
		}
	}
}

func TestTheStoredProfileKeepsItsFormat(t *testing.T) {
	cfg := ct.PublishingConfig()
	cfg.PodInjection = true
	manifest := withImage(ct.Edit(ct.WithEnv(tokenFromSecret("mine", "auth_token")), "spec: {rayVersion: null}"), "rayproject/ray:2.54.0")
	const want = `{"auth":"token","tls":"keelson","domain":"example.com","inPods":true,` +
		`"added":["authOptions/mode","authOptions/secretName","rayVersion"]}`
	ct.Expect(t, "the annotation", ct.Decode(ct.Create(t, cfg, manifest)).Annotations["keelson.io/ray-profile"], want)
}

func TestAClusterHasOneToken(t *testing.T) {
	for _, tc := range []struct{ env, auth, authOptions string }{
		{env: "", auth: "token", authOptions: `{"mode":"token"}`},
		{env: tokenFromSecret("mine", "auth_token"), auth: "token", authOptions: `{"secretName":"mine","mode":"token"}`},
		{env: tokenMode + tokenFromSecret("mine", "other"), auth: "user", authOptions: "null"},
		{env: tokenMode + "{name: RAY_AUTH_TOKEN, value: literal}", auth: "user", authOptions: "null"},
		{env: tokenMode + "{name: RAY_AUTH_TOKEN_PATH, value: /file}", auth: "user", authOptions: "null"},
		{env: tokenMode + "{name: RAY_ENABLE_K8S_TOKEN_AUTH, value: 'true'}", auth: "user", authOptions: "null"},
		{env: "{name: RAY_ENABLE_K8S_TOKEN_AUTH, value: 'false'}", auth: "token", authOptions: `{"mode":"token"}`},
	} {
		stored := ct.Create(t, ct.Config(), ct.WithEnv(tc.env))
		cluster := ct.Decode(stored)
		ct.Expect(t, "the auth with "+tc.env, string(ct.ProfileOf(stored).Auth), tc.auth)
		ct.Expect(t, "authOptions with "+tc.env, string(ct.Must(json.Marshal(cluster.Spec.AuthOptions))), tc.authOptions)
		again := ct.Update(t, ct.Config(), ct.WithEnv(tc.env), stored)
		ct.Expect(t, "the cluster after its manifest is applied again", ct.Decode(again), cluster)
	}
}

func TestATokenStaysTheAuthorsUnderACRDWithoutSecretName(t *testing.T) {
	cluster := ct.Decode(ct.WithEnv(tokenMode + tokenFromSecret("mine", "auth_token")))
	prof := profile.Decide(cluster, ct.Config(), profile.Capabilities{CRD: profile.CRDFields{AuthOptions: true}})
	ct.Expect(t, "the auth", prof.Auth, profile.AuthUser)
}

func TestTheVersionIsReadFromAnOfficialImage(t *testing.T) {
	for image, want := range map[string]string{
		"rayproject/ray:2.52.0": "2.52.0",
		"mirror.example.com/rayproject/ray-ml:2.54.1.abc-py311-gpu": "2.54.1",
		"anyscale/ray:2.58.0-slim@sha256:00":                        "2.58.0",
		"rayproject/ray:2.39.0":                                     "",
		"rayproject/ray:nightly":                                    "",
		"team/ray:3.0.0":                                            "",
		"notrayproject/ray:2.54.0":                                  "",
	} {
		manifest := ct.Manifest("spec: {rayVersion: null}", ct.HeadContainers("[{name: ray, image: '"+image+"'}]"))
		spec := ct.Decode(ct.Update(t, ct.Config(), manifest, ct.Create(t, ct.Config(), manifest))).Spec
		ct.Expect(t, "the version of "+image, spec.RayVersion, want)
		ct.Expect(t, "whether "+image+" gets a token", spec.AuthOptions != nil, want != "")
	}
}

func TestTheAdministratorSwitchesEachLayerByNamespace(t *testing.T) {
	here := []string{"ns"}
	for name, tc := range map[string]struct {
		override settings.Override
		env      string
		want     string
	}{
		"another namespace's override": {
			override: settings.Override{Namespaces: []string{"other"}, TokenEnabled: new(false)},
			want:     "token keelson",
		},
		"no token": {
			override: settings.Override{Namespaces: here, TokenEnabled: new(false)},
			env:      "{name: RAY_AUTH_MODE, value: disabled}",
			want:     "none keelson",
		},
		"no mTLS": {
			override: settings.Override{Namespaces: here, MTLSEnabled: new(false)},
			env:      "{name: RAY_USE_TLS, value: '0'}",
			want:     "token none",
		},
		"no mTLS, but the author's own": {
			override: settings.Override{Namespaces: here, MTLSEnabled: new(false)},
			env:      "{name: RAY_USE_TLS, value: '1'}",
			want:     "token user",
		},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := ct.Config()
			cfg.RequireToken = true
			cfg.Overrides = []settings.Override{tc.override}
			stored, response := ct.Admit(t, cfg, ct.WithEnv(tc.env), nil)
			prof := ct.ProfileOf(stored)
			_, unprotected := profile.Unprotected(ct.Decode(stored), cfg)
			ct.Expect(t, "the profile", fmt.Sprint(prof.Auth, " ", prof.TLS), tc.want)
			ct.Expect(t, "the warnings", response.Warnings, nil)
			ct.Expect(t, "whether it counts as unprotected", unprotected, false)
		})
	}
}

func TestAVersionThatIsAddedLaterDrawsAWarning(t *testing.T) {
	plain := ct.Create(t, ct.Config(), ct.Manifest("spec: {rayVersion: null}"))
	for _, stored := range [][]byte{plain, withImage(plain, "rayproject/ray:2.54.0")} {
		_, response := ct.Admit(t, ct.Config(), ct.Edit(stored, "spec: {rayVersion: 2.54.0}"), stored)
		if !strings.Contains(fmt.Sprint(response.Warnings), "Create it again") {
			t.Errorf("the warnings are %q", response.Warnings)
		}
	}
}

func TestRaysOwnBugsDrawWarnings(t *testing.T) {
	_, response := ct.Admit(t, ct.Config(), ct.Manifest("spec: {rayVersion: 2.52.0}"), nil)
	ct.Expect(t, "the warnings that name a better version", strings.Count(fmt.Sprint(response.Warnings), "move to Ray 2.58"), 2)
}
