package ray

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/apis/core/v1/helper/qos"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/modules/ray/settings"
)

const (
	pod     = "{spec: {containers: [{name: ray, image: ray}]}}"
	workers = "{groupName: a, minReplicas: 0, maxReplicas: 1, template: " + pod + "}"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// edited lays YAML over a manifest.
func edited(manifest []byte, edit string) []byte {
	return must(jsonpatch.MergePatch(manifest, must(yaml.YAMLToJSON([]byte(edit)))))
}

func manifest(edit string) []byte {
	base := "{metadata: {name: demo, namespace: ns}, spec: {rayVersion: 2.54.0, headGroupSpec: {template: " + pod + "}, workerGroupSpecs: [" + workers + "]}}"
	return edited(edited([]byte("{}"), base), edit)
}

func decode(raw []byte) *rayv1.RayCluster {
	cluster := &rayv1.RayCluster{}
	must(0, json.Unmarshal(raw, cluster))
	return cluster
}

type plainCluster struct{}

func (plainCluster) crdFields(context.Context) (crdFields, error) {
	return crdFields{authOptions: true, secretName: true}, nil
}
func (plainCluster) limitRanges(context.Context, string) ([]corev1.LimitRange, error) {
	return nil, nil
}
func (plainCluster) codeFlare(context.Context) (codeFlare, error)         { return codeFlare{}, nil }
func (plainCluster) tokenBlocked(context.Context, *rayv1.RayCluster) bool { return false }

// admit runs both webhooks as the API server does, and checks that a second mutation changes nothing.
func admit(t *testing.T, cfg KubeRayConfiguration, raw, old []byte) (stored []byte, verdict admission.Response) {
	t.Helper()
	mutator := admitter{cfg: &cfg, oauth: cfg.OAuthProxyImage != "", around: plainCluster{}}
	req := admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{Namespace: "ns", Operation: admissionv1.Create}}
	if req.Object.Raw, req.OldObject.Raw = raw, old; old != nil {
		req.Operation = admissionv1.Update
	}
	if verdict = mutator.Handle(t.Context(), req); !verdict.Allowed {
		return nil, verdict
	}
	if len(verdict.Patches) > 0 {
		req.Object.Raw = must(must(jsonpatch.DecodePatch(must(json.Marshal(verdict.Patches)))).Apply(raw))
	}
	if again := mutator.Handle(t.Context(), req); len(again.Patches) > 0 {
		t.Errorf("mutating twice adds %v", again.Patches)
	}
	if verdict = (admitter{&cfg, mutator.around, mutator.oauth, true}).Handle(t.Context(), req); !verdict.Allowed {
		t.Errorf("what we mutated is refused: %s", verdict.Result.Message)
	}
	return req.Object.Raw, verdict
}

// defaults keeps the injection in the spec. pods_test.go has the other way.
func defaults() KubeRayConfiguration {
	cfg := settings.Default()
	cfg.PodInjection = false
	return cfg
}

func created(t *testing.T, edit string) []byte {
	t.Helper()
	stored, verdict := admit(t, defaults(), manifest(edit), nil)
	if !verdict.Allowed {
		t.Fatal(verdict.Result.Message)
	}
	return stored
}

func headContainers(list string) string {
	return "spec: {headGroupSpec: {template: {spec: {containers: " + list + "}}}}"
}

func TestTheProfileFollowsWhatTheClusterCanDo(t *testing.T) {
	for edit, want := range map[string]string{
		"{}":                                   "token keelson []",
		"spec: {workerGroupSpecs: null}":       "token keelson []",
		"spec: {authOptions: {secretName: s}}": "token keelson []",
		"spec: {rayVersion: 2.52.1}":           "token keelson [before Ray 2.54",
		"spec: {rayVersion: 2.39.0}":           "none keelson [no token auth",
		"spec: {rayVersion: null}":             "none keelson [no token auth",
		"spec: {rayVersion: null, headGroupSpec: {template: {spec: {containers: [{name: ray, image: 'rayproject/ray:2.54.0-py311'}]}}}}": "token keelson []",
		"spec: {tlsOptions: {enabled: true}}":                                               "token kuberay []",
		`metadata: {annotations: {keelson.io/ray-profile: '{"auth":"none","tls":"none"}'}}`: "token keelson []",
		"metadata: {name: null, generateName: job-}":                                        "token keelson []",
	} {
		stored, verdict := admit(t, defaults(), manifest(edit), nil)
		cluster := decode(stored)
		prof, _ := storedProfile(cluster)
		if got := fmt.Sprint(prof.Auth, " ", prof.TLS, " ", verdict.Warnings); !strings.HasPrefix(got, want) {
			t.Errorf("%s gives %s, want %s", edit, got, want)
		}
		if token := utils.IsAuthEnabled(&cluster.Spec); token != (prof.Auth == authToken) {
			t.Errorf("%s: token auth is %t under profile %s", edit, token, prof)
		}
		if err := utils.ValidateRayClusterSpec(&cluster.Spec, nil); err != nil && prof.TLS != tlsKubeRay {
			t.Errorf("%s: KubeRay would refuse the result: %v", edit, err)
		}
	}
}

func TestEveryGroupAndTheAutoscalerGetTLSButNotTheCAKey(t *testing.T) {
	cluster := decode(created(t, "spec: {enableInTreeAutoscaling: true, autoscalerOptions: {env: [{name: OWN}]}, workerGroupSpecs: ["+
		workers+", "+strings.Replace(workers, "groupName: a", "groupName: b", 1)+"]}"))
	options := cluster.Spec.AutoscalerOptions
	users := []corev1.Container{{Env: options.Env[1:], VolumeMounts: options.VolumeMounts}}
	for g := range groups(cluster) {
		users = append(users, *g.ray())
		if !mountsCA(g.pod.InitContainers[0].VolumeMounts) || g.pod.Volumes[0].Secret.SecretName != "demo-ca-secret-745cd1cd" {
			t.Errorf("%s cannot sign its certificate", g.path)
		}
	}
	for _, c := range users {
		if !enablesTLS(c.Env) || len(c.Env) != 4 || fmt.Sprint(c.VolumeMounts) != fmt.Sprint([]corev1.VolumeMount{tlsMount()}) || len(users) != 4 {
			t.Errorf("a container has %v and %v", c.Env, c.VolumeMounts)
		}
	}
}

func TestInjectionKeepsThePodsQoSClassAndTakesNoExclusiveCPU(t *testing.T) {
	for resources, want := range map[string]corev1.PodQOSClass{
		"{}": corev1.PodQOSBestEffort, "{requests: {cpu: 1}}": corev1.PodQOSBurstable,
		"{requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 1, memory: 1Gi}}": corev1.PodQOSGuaranteed,
	} {
		spec := decode(created(t, headContainers("[{name: ray, resources: "+resources+"}]"))).Spec.HeadGroupSpec.Template.Spec
		if got := qos.ComputePodQOS(&corev1.Pod{Spec: spec}); got != want || spec.InitContainers[0].Resources.Requests.Cpu().MilliValue() >= 1000 {
			t.Errorf("%s becomes %s with %v", resources, got, spec.InitContainers[0].Resources)
		}
	}
}

func TestASidecarSubmitterGetsTheToken(t *testing.T) {
	cluster := decode(created(t, headContainers("[{name: ray}, {name: ray-job-submitter, env: [{name: RAY_AUTH_MODE, value: disabled}]}]")))
	if env := cluster.Spec.HeadGroupSpec.Template.Spec.Containers[1].Env; env[0].Value != "token" || env[1].ValueFrom.SecretKeyRef.Name != "demo" {
		t.Errorf("the submitter has %v", env)
	}
}

func TestUnknownFieldsStayWhereTheyAre(t *testing.T) {
	stored := created(t, "spec: {future: 1, headGroupSpec: {template: {spec: {initContainers: [{name: own, future: 2}]}}}}")
	if text := string(stored); !strings.Contains(text, `"future":1`) || !strings.Contains(text, `,{"future":2,"name":"own"}]`) && !strings.Contains(text, `,{"name":"own","future":2}]`) {
		t.Errorf("the result is %s", text)
	}
}

func TestAnUpdateNeverRefreshesOrLosesWhatWasInjected(t *testing.T) {
	stored, changed := created(t, "{}"), defaults()
	changed.InitImage, changed.ClusterDomain, changed.MTLSEnabled = "newer", "other", false
	for name, update := range map[string][]byte{
		"nothing": stored, "the original manifest": manifest("{}"), "token auth removed": edited(stored, "spec: {authOptions: null}"),
		"TLS switched off":       []byte(strings.ReplaceAll(string(stored), `"value":"1"`, `"value":"0"`)),
		"our container tampered": []byte(strings.ReplaceAll(string(stored), `"issue-cert"`, `"--help"`)),
	} {
		after, _ := admit(t, changed, update, stored)
		if diff := cmp.Diff(decode(stored), decode(after)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
	after, _ := admit(t, changed, edited(stored, "spec: {workerGroupSpecs: [{groupName: new, template: "+pod+"}]}"), stored)
	if image := decode(after).Spec.WorkerGroupSpecs[0].Template.Spec.InitContainers[0].Image; image != defaults().InitImage {
		t.Errorf("a new group gets image %s", image)
	}
	if after, _ := admit(t, changed, manifest("{}"), manifest("{}")); !jsonpatch.Equal(after, manifest("{}")) {
		t.Errorf("a cluster that predates keelson becomes %s", after)
	}
}

func TestWhatWouldDefeatProtectionIsRefusedByField(t *testing.T) {
	for edit, want := range map[string]string{
		headContainers("[]"): "headGroupSpec.template.spec.containers: Required",
		headContainers("[{name: ray, env: [{name: RAY_USE_TLS, value: '0'}]}]"):                  "containers[0].env: Required value: RAY_USE_TLS must be 1",
		headContainers("[{name: ray, volumeMounts: [{name: keelson-ca, mountPath: /ca}]}]"):      "containers[0].volumeMounts: Forbidden",
		headContainers("[{name: ray, envFrom: [{secretRef: {name: demo-ca-secret-745cd1cd}}]}]"): "holds the CA key",
		"spec: {authOptions: {mode: disabled}}":                                                  "spec.authOptions.mode: Forbidden",
		headContainers("[{name: ray, env: [{name: RAY_AUTH_MODE, value: disabled}]}]"):           "containers[0].env: Forbidden",
		"spec: {rayVersion: 2.39.0, headGroupSpec: {enableIngress: true}}":                       "enableIngress: Forbidden",
		"spec: {headGroupSpec: {headService: {metadata: {name: $(HOME)}}}}":                      "headService.metadata.name",
	} {
		if _, verdict := admit(t, defaults(), manifest(edit), nil); verdict.Allowed || !strings.Contains(verdict.Result.Message, want) {
			t.Errorf("%s gives %v, want %q", edit, verdict.Result, want)
		}
	}
}

func TestAWriteThroughAVersionThatWouldDropTheTokenIsRefused(t *testing.T) {
	cfg, req := defaults(), admission.Request{}
	req.Operation, req.RequestKind = admissionv1.Update, &metav1.GroupVersionKind{Version: "v1alpha1"}
	req.Object.Raw = edited(created(t, "{}"), "spec: {authOptions: null}")
	req.OldObject.Raw = req.Object.Raw
	if verdict := (admitter{cfg: &cfg}).Handle(t.Context(), req); verdict.Allowed {
		t.Error("it is admitted")
	}
}
