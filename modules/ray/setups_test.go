package ray

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/keelson-io/keelson/modules/ray/settings"
)

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// withEnv is a cluster of one head.
func withEnv(env string) []byte {
	return edited(manifest("spec: {workerGroupSpecs: null}"), headContainers("[{name: ray, env: ["+env+"]}]"))
}

func TestAClusterHasOneToken(t *testing.T) {
	const mode = "{name: RAY_AUTH_MODE, value: token}, "
	from := func(key string) string {
		return "{name: RAY_AUTH_TOKEN, valueFrom: {secretKeyRef: {name: mine, key: " + key + "}}}"
	}
	for _, tc := range []struct{ env, auth, options, credential string }{
		{"", "token", `{"mode":"token"}`, "demo/auth_token"},
		{from("auth_token"), "token", `{"secretName":"mine","mode":"token"}`, "mine/auth_token"},
		{mode + from("other"), "user", "null", "mine/other"},
		{mode + "{name: RAY_AUTH_TOKEN, value: literal}", "user", "null", "literal"},
		{mode + "{name: RAY_AUTH_TOKEN_PATH, value: /file}", "user", "null", ""},
		{mode + "{name: RAY_ENABLE_K8S_TOKEN_AUTH, value: 'true'}", "user", "null", ""},
		{"{name: RAY_ENABLE_K8S_TOKEN_AUTH, value: 'false'}", "token", `{"mode":"token"}`, "demo/auth_token"},
	} {
		stored, _ := admit(t, defaults(), withEnv(tc.env), nil)
		cluster := decode(stored)
		prof, _ := storedProfile(cluster)
		token := must(readToken(cluster, func(secret string) (map[string][]byte, error) {
			return map[string][]byte{"auth_token": []byte(secret + "/auth_token"), "other": []byte(secret + "/other")}, nil
		}))
		got := []string{string(prof.Auth), string(must(json.Marshal(cluster.Spec.AuthOptions))), string(token)}
		expect(t, "with "+tc.env, got, []string{tc.auth, tc.options, tc.credential})
		again, _ := admit(t, defaults(), withEnv(tc.env), stored)
		expect(t, "after the manifest is applied again", decode(again), cluster)
	}

	cfg := defaults()
	expect(t, "under a CRD without secretName", decideProfile(decode(withEnv(mode+from("auth_token"))), &cfg, false, crdFields{authOptions: true}).Auth, authUser)
	_, verdict := admit(t, cfg, withEnv(from("other")), nil)
	expect(t, "whether a token that nothing demands is refused", !verdict.Allowed && strings.Contains(verdict.Result.Message, "RAY_AUTH_MODE must be token"), true)
}

func TestTheVersionIsReadFromAnOfficialImage(t *testing.T) {
	for image, want := range map[string]string{
		"rayproject/ray:2.52.0": "2.52.0", "mirror.example.com/rayproject/ray-ml:2.54.1.abc-py311-gpu": "2.54.1", "anyscale/ray:2.58.0-slim@sha256:00": "2.58.0",
		"rayproject/ray:2.39.0": "", "rayproject/ray:nightly": "", "team/ray:3.0.0": "", "notrayproject/ray:2.54.0": "",
	} {
		raw := edited(manifest("spec: {rayVersion: null}"), headContainers("[{name: ray, image: '"+image+"'}]"))
		stored, _ := admit(t, defaults(), raw, nil)
		again, _ := admit(t, defaults(), raw, stored)
		spec := decode(again).Spec
		expect(t, "the version and token of "+image, fmt.Sprint(spec.RayVersion, " ", spec.AuthOptions != nil), fmt.Sprint(want, " ", want != ""))
	}
}

func TestAVersionThatIsAddedLaterDrawsAWarning(t *testing.T) {
	plain := created(t, "spec: {rayVersion: null}")
	for _, stored := range [][]byte{plain, withImage(plain, "rayproject/ray:2.54.0")} {
		_, verdict := admit(t, defaults(), edited(stored, "spec: {rayVersion: 2.54.0}"), stored)
		expect(t, "whether it says to create the cluster again", strings.Contains(fmt.Sprint(verdict.Warnings), "Create it again"), true)
	}
}

func withImage(raw []byte, image string) []byte {
	cluster := decode(raw)
	cluster.Spec.HeadGroupSpec.Template.Spec.Containers[0].Image = image
	return must(json.Marshal(cluster))
}

func TestAVersionThatWeWroteDoesNotVouchForAnOlderImage(t *testing.T) {
	stored, _ := admit(t, defaults(), withImage(manifest("spec: {rayVersion: null}"), "rayproject/ray:2.58.0"), nil)
	for image, want := range map[string]bool{"rayproject/ray:2.46.0": false, "rayproject/ray:2.54.0": true} {
		_, verdict := admit(t, defaults(), withImage(stored, image), stored)
		expect(t, "whether "+image+" is admitted", verdict.Allowed, want)
	}
}

func TestKubeRayFollowsTheTokenToAnotherSecret(t *testing.T) {
	stored, _ := admit(t, defaults(), withEnv("{name: RAY_AUTH_TOKEN, valueFrom: {secretKeyRef: {name: first, key: auth_token}}}"), nil)
	cluster := decode(stored)
	cluster.Spec.HeadGroupSpec.Template.Spec.Containers[0].Env[0].ValueFrom.SecretKeyRef.Name = "second"
	updated, _ := admit(t, defaults(), must(json.Marshal(cluster)), stored)
	expect(t, "the Secret in authOptions", namedTokenSecret(decode(updated)), "second")
}

func TestRaysOwnBugsDrawWarnings(t *testing.T) {
	_, verdict := admit(t, defaults(), manifest("spec: {rayVersion: 2.52.0}"), nil)
	expect(t, "warnings that name the version to move to", strings.Count(fmt.Sprint(verdict.Warnings), "move to Ray 2.58"), 2)
}

func TestOurContainersFitTheLimitRange(t *testing.T) {
	for _, tc := range []struct{ name, least, most, want string }{
		{"memory", "256Mi", "1Ti", "256Mi"}, {"memory", "1Mi", "100Mi", "100Mi"}, {"memory", "1Mi", "1Ti", "128Mi"}, {"cpu", "1", "8", "1001m"}, {"cpu", "2", "2", "2"},
	} {
		name, amount := corev1.ResourceName(tc.name), resource.MustParse(map[string]string{"cpu": "250m", "memory": "128Mi"}[tc.name])
		limits := []corev1.LimitRange{{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
			{Type: corev1.LimitTypePod, Min: corev1.ResourceList{name: resource.MustParse("1Ei")}},
			{Type: corev1.LimitTypeContainer, Min: corev1.ResourceList{name: resource.MustParse(tc.least)}, Max: corev1.ResourceList{name: resource.MustParse(tc.most)}},
		}}}}
		expect(t, fmt.Sprint(tc), new(within(limits, name, amount)).String(), tc.want)
	}
}

func TestTheNameThatANodeAdvertisesIsInItsCertificate(t *testing.T) {
	for address, want := range map[string]string{
		`$(hostname -I | tr -d ' ' | sed 's/\./-/g').ray.ns.svc.cluster.local`: "--host=*.ray.ns.svc.cluster.local",
		"head.example.com": "--host=head.example.com", "${POD_NAME}.ray": "--host=*.ray", "$MY_POD_IP": "", "$(hostname -i)": "", "$(hostname -f)": "warning",
		"$(POD_NAME).workers.$(POD_NAMESPACE).svc.cluster.local": "warning", "$(echo $(hostname -i) | tr . -).ray": "--host=*.ray",
	} {
		edit := fmt.Sprintf("spec: {workerGroupSpecs: [{groupName: a, rayStartParams: {node-ip-address: %q}, template: %s}]}", address, pod)
		for _, old := range [][]byte{nil, created(t, "{}")} {
			stored, verdict := admit(t, defaults(), manifest(edit), old)
			got := strings.Join(decode(stored).Spec.WorkerGroupSpecs[0].Template.Spec.InitContainers[0].Args[2:], " ")
			if len(verdict.Warnings) > 0 || old != nil && want == "warning" {
				got += "warning"
			}
			expect(t, address, got, want)
		}
	}
}

func TestTheAdministratorSwitchesEachLayerByNamespace(t *testing.T) {
	cfg := defaults()
	cfg.RequireToken = true
	for _, tc := range []struct {
		override settings.RayOverride
		env      string
		want     string
	}{
		{settings.RayOverride{Namespaces: []string{"other"}, TokenEnabled: new(false)}, "", "token keelson"},
		{settings.RayOverride{Namespaces: []string{"ns"}, TokenEnabled: new(false)}, "{name: RAY_AUTH_MODE, value: disabled}", "none keelson"},
		{settings.RayOverride{Namespaces: []string{"ns"}, MTLSEnabled: new(false)}, "{name: RAY_USE_TLS, value: '0'}", "token none"},
		{settings.RayOverride{Namespaces: []string{"ns"}, MTLSEnabled: new(false)}, "{name: RAY_USE_TLS, value: '1'}", "token user"},
	} {
		cfg.Overrides = []settings.RayOverride{tc.override}
		stored, verdict := admit(t, cfg, withEnv(tc.env), nil)
		prof, _ := storedProfile(decode(stored))
		expect(t, "the profile, warnings and gaps", fmt.Sprint(prof.Auth, " ", prof.TLS, " ", verdict.Warnings, unprotected(decode(stored), &cfg)), tc.want+" []")
	}
}

func TestAClusterThatKueueHandsToMultiKueueIsLeftAsItCame(t *testing.T) {
	const handed = "spec: {managedBy: kueue.x-k8s.io/multikueue}"
	for _, cfg := range []KubeRayConfiguration{defaults(), settings.Default(), onOpenShift()} {
		for _, raw := range [][]byte{
			manifest("spec: {enableInTreeAutoscaling: true, autoscalerOptions: {idleTimeoutSeconds: 1}}"),
			manifest("spec: {authOptions: {secretName: s}}"),
			withEnv("{name: RAY_AUTH_TOKEN, valueFrom: {secretKeyRef: {name: mine, key: auth_token}}}"),
			edited(manifest("spec: {rayVersion: null}"), headContainers("[{name: ray, image: 'rayproject/ray:2.54.0'}]")),
		} {
			first, _ := admit(t, cfg, raw, nil)
			second, _ := admit(t, cfg, edited(first, handed), nil)
			if diff := cmp.Diff(decode(edited(raw, handed)), decode(second), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		}
	}
}

func TestABadQuantityIsNamed(t *testing.T) {
	_, verdict := admit(t, defaults(), manifest(headContainers("[{name: ray, resources: {limits: {cpu: 1, memory: 4GB}}}]")), nil)
	const want = `spec.headGroupSpec.template.spec.containers[0].resources.limits.memory: Invalid value: "4GB"`
	expect(t, verdict.Result.Message, strings.Contains(verdict.Result.Message, want), true)
}

func TestAPodGetsWhatItsTemplateWouldHave(t *testing.T) {
	raw := withEnv("{name: OWN}")
	for _, cfg := range []KubeRayConfiguration{defaults(), onOpenShift()} {
		inSpec, _ := admit(t, cfg, raw, nil)
		cfg.PodInjection = true
		stored, _ := admit(t, cfg, raw, nil)
		cluster := decode(stored)
		prof, _ := storedProfile(cluster)
		template := cluster.Spec.HeadGroupSpec.Template
		expect(t, "the template's containers", template.Spec.Containers, decode(raw).Spec.HeadGroupSpec.Template.Spec.Containers)

		// A service mesh's container comes first.
		made := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		made.Labels["ray.io/node-type"] = "head"
		made.Spec.Containers = slices.Insert(made.Spec.Containers, 0, corev1.Container{Name: "mesh"})
		p := must(jsonpatch.DecodePatch(must(json.Marshal(injector{cluster: cluster, prof: prof, cfg: &cfg}.pod(made)))))
		injected := &corev1.Pod{}
		must(0, json.Unmarshal(must(p.Apply(must(json.Marshal(made)))), injected))
		want := decode(inSpec).Spec.HeadGroupSpec.Template.Spec
		want.Containers = slices.Insert(want.Containers, 0, corev1.Container{Name: "mesh"})
		expect(t, "the pod", injected.Spec, want)
	}
}

func TestWhichClustersGetTLSInTheirPods(t *testing.T) {
	cfg, own := settings.Default(), headContainers("[{name: ray, env: [{name: OWN}]}]")
	inPods := func(raw, old []byte) bool {
		stored, _ := admit(t, cfg, raw, old)
		prof, _ := storedProfile(decode(stored))
		return prof.InPods
	}
	before := created(t, own)
	expect(t, "one with no lists of its own", inPods(manifest("{}"), nil), false)
	expect(t, "one with its own env", inPods(manifest(own), nil), true)
	expect(t, "a RayJob's", inPods(edited(manifest(own), ofRayJob), nil), false)
	expect(t, "one with TLS in its spec, when it is scaled", inPods(before, before), false)
	expect(t, "and when its manifest is applied again", inPods(manifest(own), before), true)
	expect(t, "unless that would replace its pods", inPods(edited(manifest(own), "spec: {upgradeStrategy: {type: Recreate}}"), before), false)
	before, _ = admit(t, onOpenShift(), manifest(own), nil)
	expect(t, "or lose the image of its OAuth proxy", inPods(manifest(own), before), false)
}
