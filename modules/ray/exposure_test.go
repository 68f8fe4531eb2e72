package ray

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/pod-security-admission/api"
	podsecurity "k8s.io/pod-security-admission/policy"
)

func publishing() KubeRayConfiguration {
	cfg := defaults()
	cfg.IngressDomain, cfg.Ingress.TLSSecretName, cfg.ImagePullSecrets = "example.com", "wildcard", []string{"pull"}
	return cfg
}

func onOpenShift() KubeRayConfiguration {
	cfg := publishing()
	cfg.OAuthProxyImage = "proxy"
	return cfg
}

func TestNothingIsPublishedUnaskedOrWithoutAuthentication(t *testing.T) {
	plaintext, noTLS := publishing(), publishing()
	plaintext.Ingress.TLSSecretName, noTLS.MTLSEnabled = "", false
	for name, tc := range map[string]struct {
		cfg  KubeRayConfiguration
		edit string
		want exposure
	}{
		"by default":              {defaults(), "{}", exposure{}},
		"when asked":              {publishing(), "{}", exposure{dashboard: true, client: true}},
		"no token":                {publishing(), "spec: {rayVersion: 2.39.0}", exposure{client: true}},
		"no TLS for the token":    {plaintext, "{}", exposure{client: true}},
		"no mTLS":                 {noTLS, "{}", exposure{dashboard: true}},
		"KubeRay's own":           {publishing(), "spec: {tlsOptions: {enabled: true}, headGroupSpec: {enableIngress: true}}", exposure{}},
		"OpenShift":               {onOpenShift(), "spec: {rayVersion: 2.39.0}", exposure{true, true, true}},
		"OpenShift, own account":  {onOpenShift(), "spec: {rayVersion: 2.39.0, headGroupSpec: {template: {spec: {serviceAccountName: own}}}}", exposure{client: true}},
		"OpenShift, with a token": {onOpenShift(), "spec: {authOptions: {mode: token}}", exposure{dashboard: true, client: true}},
	} {
		stored, _ := admit(t, tc.cfg, manifest(tc.edit), nil)
		cluster := decode(stored)
		prof, _ := storedProfile(cluster)
		if got := exposureOf(cluster, prof, &tc.cfg); got != tc.want {
			t.Errorf("%s: got %+v", name, got)
		}
		head := cluster.Spec.HeadGroupSpec.Template.Spec
		if proxied := len(head.Containers) > 1; proxied != tc.want.routes || strings.Contains(tc.edit, "own}") && head.ServiceAccountName != "own" {
			t.Errorf("%s: the head has %d containers and account %q", name, len(head.Containers), head.ServiceAccountName)
		}
	}
	forged, cfg := profile{Auth: authToken, TLS: tlsKeelson, Domain: "example.com"}, publishing()
	if got := exposureOf(decode(manifest(fmt.Sprintf("metadata: {annotations: {%s: '%s'}}", ProfileAnnotation, forged))), forged, &cfg); got != (exposure{}) {
		t.Errorf("a profile that admission never wrote gives %+v", got)
	}
}

func TestCustomNamesAndPortsReachCertificatesBackendsAndTheProxy(t *testing.T) {
	cfg := onOpenShift()
	stored, _ := admit(t, cfg, manifest("spec: {headGroupSpec: {headService: {metadata: {name: own}}, rayStartParams: {dashboard-port: '9265'}}}"), nil)
	cluster := decode(stored)
	head, published := cluster.Spec.HeadGroupSpec.Template.Spec, dashboardIngress(cluster, &cfg).Spec.Rules[0]
	all := fmt.Sprint(head.InitContainers[0].Args, head.Containers[1].Args, published.HTTP.Paths[0].Backend.Service)
	for _, want := range []string{
		"--host=own.ns.svc ", "--host=" + clientIngress(cluster, &cfg).Spec.Rules[0].Host, "localhost:9265", "Name:own,Port:ServiceBackendPort{Name:,Number:9265",
		`--openshift-sar={"resource":"pods","namespace":"ns"`, `--openshift-delegate-urls={"/":{"resource":"pods","namespace":"ns"`,
	} {
		if !strings.Contains(all, want) {
			t.Errorf("%q is missing from %s", want, all)
		}
	}
}

func TestDerivedNamesAreValidAndOneClustersAlone(t *testing.T) {
	seen := map[string]bool{}
	for _, id := range [][2]string{{"a-b", "c"}, {"a", "b-c"}, {strings.Repeat("n", 53), strings.Repeat("s", 63)}, {strings.Repeat("n", 52) + "m", strings.Repeat("s", 63)}} {
		cluster := &rayv1.RayCluster{ObjectMeta: metav1.ObjectMeta{Name: id[0], Namespace: id[1]}}
		label, _, _ := strings.Cut(publicHost(dashboardPrefix, cluster, "example.com"), ".")
		faults := slices.Concat(validation.IsDNS1123Label(label), validation.IsDNS1035Label(proxyService(cluster).Name))
		if len(faults) > 0 || seen[label] || seen[bindingName(cluster)] {
			t.Errorf("%v: %s and %s are invalid or taken: %v", id, label, bindingName(cluster), faults)
		}
		seen[label], seen[bindingName(cluster)] = true, true
	}
}

func TestInjectedContainersPassTheRestrictedLevel(t *testing.T) {
	stored, _ := admit(t, onOpenShift(), manifest(headContainers("[{name: ray, securityContext: {runAsNonRoot: true, "+
		"allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}}]")), nil)
	head, evaluator := decode(stored).Spec.HeadGroupSpec.Template, must(podsecurity.NewEvaluator(podsecurity.DefaultChecks(), nil))
	result := podsecurity.AggregateCheckResults(evaluator.EvaluatePod(api.LevelVersion{Level: api.LevelRestricted, Version: api.LatestVersion()}, &head.ObjectMeta, &head.Spec))
	if !result.Allowed {
		t.Error(result.ForbiddenDetail())
	}
}

func TestTamperingWithTheProxyIsRepaired(t *testing.T) {
	stored, _ := admit(t, onOpenShift(), manifest("{}"), nil)
	for _, edit := range [][2]string{
		{`"--provider=openshift"`, `"--provider=openshift","--skip-auth-regex=.*"`}, {`"image":"proxy"`, `"image":"proxy","command":["socat"]`},
		{`"image":"proxy"`, `"image":"other"`}, {`"mountPath":"/etc/tls/private"`, `"mountPath":"/elsewhere"`},
	} {
		tampered := []byte(strings.Replace(string(stored), edit[0], edit[1], 1))
		for _, old := range [][]byte{nil, stored} {
			if after, _ := admit(t, onOpenShift(), tampered, old); string(tampered) == string(stored) || cmp.Diff(decode(stored), decode(after)) != "" {
				t.Errorf("%s gives %s", edit[1], after)
			}
		}
	}
}

func TestOnlyTheAdministratorDecidesWhereProtectionApplies(t *testing.T) {
	elsewhere, warning, strict := defaults(), defaults(), defaults()
	elsewhere.Namespaces, warning.WarnNamespaces, strict.RequireToken = []string{"other"}, []string{"ns"}, true
	old := manifest("spec: {rayVersion: 2.39.0}")
	for _, cfg := range []KubeRayConfiguration{elsewhere, warning} {
		if stored, _ := admit(t, cfg, old, nil); string(stored) != string(old) {
			t.Errorf("where nothing is enforced, a cluster becomes %s", stored)
		}
	}
	if _, verdict := admit(t, strict, old, nil); verdict.Allowed {
		t.Error("requireToken admits a Ray that has none")
	}
}

func TestRandomClustersAreMutatedOnceAndThenAccepted(t *testing.T) {
	edits := []string{
		"spec: {rayVersion: 2.39.0}", "spec: {rayVersion: 2.52.0}", "spec: {workerGroupSpecs: null}", "spec: {enableInTreeAutoscaling: true}",
		"spec: {autoscalerOptions: {env: [{name: RAY_USE_TLS, value: '0'}]}}", "spec: {authOptions: {secretName: s}}", "metadata: {annotations: {a: b}}",
		"spec: {workerGroupSpecs: [" + workers + ", {groupName: b, minReplicas: 0, maxReplicas: 1, template: {spec: {imagePullSecrets: [{name: own}], containers: [{name: w}]}}}]}",
		"spec: {headGroupSpec: {template: {spec: {volumes: [{name: keelson-tls}, {name: own}], initContainers: [{name: own}]}}}}",
		"spec: {headGroupSpec: {template: {spec: {serviceAccountName: own, securityContext: {runAsUser: 0}}}}}", "metadata: {name: null, generateName: job-}",
		headContainers("[{name: ray, resources: {limits: {cpu: 1}}}, {name: ray-job-submitter}]"), headContainers("[{name: ray, env: [{name: A}, {name: A}]}, {name: oauth-proxy}]"),
	}
	r := rand.New(rand.NewPCG(7, 8))
	for range 500 {
		raw, configs := manifest("{}"), []KubeRayConfiguration{defaults(), publishing(), onOpenShift()}
		for range r.IntN(6) {
			raw = edited(raw, edits[r.IntN(len(edits))])
		}
		first := configs[r.IntN(3)]
		first.PodInjection = r.IntN(2) == 0
		stored, verdict := admit(t, first, raw, nil)
		if !verdict.Allowed {
			t.Fatalf("%s is refused: %s", raw, verdict.Result.Message)
		}
		if again, _ := admit(t, configs[r.IntN(3)], stored, stored); string(again) != string(stored) {
			t.Fatalf("under other settings, an update turns %s into %s", stored, again)
		}
		if cluster := decode(stored); utils.IsAuthEnabled(&cluster.Spec) && !rayAtLeast(cluster, "2.52.0") {
			t.Fatalf("KubeRay would refuse %s", stored)
		}
	}
}
