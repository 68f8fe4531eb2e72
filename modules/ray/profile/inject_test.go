package profile_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/kubernetes/pkg/apis/core/v1/helper/qos"
	podsecurityapi "k8s.io/pod-security-admission/api"
	podsecurity "k8s.io/pod-security-admission/policy"

	ct "github.com/keelson-io/keelson/modules/ray/clustertest"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

func TestEveryGroupAndTheAutoscalerGetTLSButNotTheCAKey(t *testing.T) {
	secondGroup := strings.Replace(ct.WorkerGroup, "groupName: a", "groupName: b", 1)
	cluster := ct.Decode(ct.Create(t, ct.Config(), ct.Manifest(
		"spec: {enableInTreeAutoscaling: true, autoscalerOptions: {env: [{name: OWN}]}}",
		"spec: {workerGroupSpecs: ["+ct.WorkerGroup+", "+secondGroup+"]}",
	)))
	options := cluster.Spec.AutoscalerOptions
	containers := []corev1.Container{{Env: options.Env[1:], VolumeMounts: options.VolumeMounts}}
	for g := range profile.Groups(cluster) {
		containers = append(containers, g.Pod.Containers[0])
		ca := g.Pod.Volumes[0]
		ct.Expect(t, "the Secret of the first volume", ca.Secret.SecretName, "demo-ca-secret-745cd1cd")
		ct.Expect(t, "the init container's first mount", g.Pod.InitContainers[0].VolumeMounts[0].Name, ca.Name)
	}
	ct.Expect(t, "the number of containers that dial Ray", len(containers), 4)
	for _, container := range containers {
		ct.Expect(t, "the variables", container.Env, []corev1.EnvVar{
			{Name: "RAY_USE_TLS", Value: "1"},
			{Name: "RAY_TLS_SERVER_CERT", Value: "/home/ray/workspace/tls/server.crt"},
			{Name: "RAY_TLS_SERVER_KEY", Value: "/home/ray/workspace/tls/server.key"},
			{Name: "RAY_TLS_CA_CERT", Value: "/home/ray/workspace/tls/ca.crt"},
		})
		ct.Expect(t, "the mounts", container.VolumeMounts, []corev1.VolumeMount{
			{Name: "keelson-tls", MountPath: "/home/ray/workspace/tls", ReadOnly: true},
		})
	}
}

func TestInjectionKeepsThePodsQoSClassAndTakesNoExclusiveCPU(t *testing.T) {
	for resources, want := range map[string]corev1.PodQOSClass{
		"{}":                   corev1.PodQOSBestEffort,
		"{requests: {cpu: 1}}": corev1.PodQOSBurstable,
		"{requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 1, memory: 1Gi}}": corev1.PodQOSGuaranteed,
	} {
		stored := ct.Create(t, ct.Config(), ct.Manifest(ct.HeadContainers("[{name: ray, resources: "+resources+"}]")))
		head := profile.Head(ct.Decode(stored)).Pod
		ct.Expect(t, "the QoS class with "+resources, qos.ComputePodQOS(&corev1.Pod{Spec: *head}), want)
		if cpu := head.InitContainers[0].Resources.Requests.Cpu(); cpu.MilliValue() >= 1000 {
			t.Errorf("with %s, the init container asks for %s CPUs", resources, cpu)
		}
	}
}

func TestInjectedContainersPassTheRestrictedLevel(t *testing.T) {
	const restrictedRay = "[{name: ray, securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, " +
		"capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}}]"
	head := ct.Decode(ct.Create(t, ct.OpenShiftConfig(), ct.Manifest(ct.HeadContainers(restrictedRay)))).Spec.HeadGroupSpec.Template
	evaluator := ct.Must(podsecurity.NewEvaluator(podsecurity.DefaultChecks(), nil))
	level := podsecurityapi.LevelVersion{Level: podsecurityapi.LevelRestricted, Version: podsecurityapi.LatestVersion()}
	if result := podsecurity.AggregateCheckResults(evaluator.EvaluatePod(level, &head.ObjectMeta, &head.Spec)); !result.Allowed {
		t.Error(result.ForbiddenDetail())
	}
}

func TestASidecarSubmitterGetsTheToken(t *testing.T) {
	const containers = "[{name: ray}, {name: ray-job-submitter, env: [{name: RAY_AUTH_MODE, value: disabled}]}]"
	env := profile.Head(ct.Decode(ct.Create(t, ct.Config(), ct.Manifest(ct.HeadContainers(containers))))).Pod.Containers[1].Env
	ct.Expect(t, "the auth mode", env[0].Value, "token")
	ct.Expect(t, "the token's Secret", env[1].ValueFrom.SecretKeyRef.Name, "demo")
}

func TestKubeRayFollowsTheTokenToAnotherSecret(t *testing.T) {
	stored := ct.Create(t, ct.Config(), ct.WithEnv(tokenFromSecret("first", "auth_token")))
	cluster := ct.Decode(stored)
	profile.Head(cluster).Pod.Containers[0].Env[0].ValueFrom.SecretKeyRef.Name = "second"
	updated := ct.Decode(ct.Update(t, ct.Config(), ct.Must(json.Marshal(cluster)), stored))
	ct.Expect(t, "the Secret in authOptions", updated.Spec.AuthOptions.SecretName, new("second"))
}

func TestTheNameThatANodeAdvertisesIsInItsCertificate(t *testing.T) {
	for _, tc := range []struct {
		address, host string
		warns         bool
	}{
		{address: `$(hostname -I | tr -d ' ' | sed 's/\./-/g').ray.ns.svc.cluster.local`, host: "*.ray.ns.svc.cluster.local"},
		{address: "$(echo $(hostname -i) | tr . -).ray", host: "*.ray"},
		{address: "${POD_NAME}.ray", host: "*.ray"},
		{address: "head.example.com", host: "head.example.com"},
		{address: "$MY_POD_IP"},
		{address: "$(hostname -i)"},
		{address: "$(hostname -f)", warns: true},
		{address: "$(POD_NAME).workers.$(POD_NAMESPACE).svc.cluster.local", warns: true},
	} {
		const group = "spec: {workerGroupSpecs: [{groupName: a, rayStartParams: {node-ip-address: %q}, template: %s}]}"
		manifest := ct.Manifest(fmt.Sprintf(group, tc.address, ct.PodTemplate))
		created, response := ct.Admit(t, ct.Config(), manifest, nil)
		ct.Expect(t, "whether "+tc.address+" draws a warning", len(response.Warnings) > 0, tc.warns)

		updated := ct.Update(t, ct.Config(), manifest, ct.Create(t, ct.Config(), ct.Manifest()))
		for _, stored := range [][]byte{created, updated} {
			args := ct.Decode(stored).Spec.WorkerGroupSpecs[0].Template.Spec.InitContainers[0].Args
			ct.Expect(t, "the host for "+tc.address, strings.TrimPrefix(strings.Join(args[2:], " "), "--host="), tc.host)
		}
	}
}

func TestUnknownFieldsStayWhereTheyAre(t *testing.T) {
	const edit = "spec: {future: 1, headGroupSpec: {template: {spec: {initContainers: [{name: own, future: 2}]}}}}"
	stored := string(ct.Create(t, ct.Config(), ct.Manifest(edit)))
	keepsContainer := strings.Contains(stored, `,{"future":2,"name":"own"}]`) || strings.Contains(stored, `,{"name":"own","future":2}]`)
	if !keepsContainer || !strings.Contains(stored, `"future":1`) {
		t.Errorf("the result is %s", stored)
	}
}

func laterConfig() *settings.Config {
	cfg := ct.Config()
	cfg.InitImage = "newer"
	cfg.ClusterDomain = "other"
	cfg.MTLSEnabled = false
	return cfg
}

func TestAnUpdateNeverRefreshesOrLosesWhatWasInjected(t *testing.T) {
	stored := ct.Create(t, ct.Config(), ct.Manifest())
	for name, update := range map[string][]byte{
		"no change":                  stored,
		"the original manifest":      ct.Manifest(),
		"token auth removed":         ct.Edit(stored, "spec: {authOptions: null}"),
		"TLS switched off":           bytes.ReplaceAll(stored, []byte(`"value":"1"`), []byte(`"value":"0"`)),
		"the init container changed": bytes.ReplaceAll(stored, []byte(`"issue-cert"`), []byte(`"--help"`)),
	} {
		ct.Expect(t, name, ct.Decode(ct.Update(t, laterConfig(), update, stored)), ct.Decode(stored))
	}
}

func TestANewGroupGetsTheImageThatTheOthersHave(t *testing.T) {
	stored := ct.Create(t, ct.Config(), ct.Manifest())
	update := ct.Edit(stored, "spec: {workerGroupSpecs: [{groupName: new, template: "+ct.PodTemplate+"}]}")
	group := ct.Decode(ct.Update(t, laterConfig(), update, stored)).Spec.WorkerGroupSpecs[0]
	ct.Expect(t, "the image", group.Template.Spec.InitContainers[0].Image, ct.Config().InitImage)
}

func TestAChangeToTheProxyIsUndone(t *testing.T) {
	stored := ct.Create(t, ct.OpenShiftConfig(), ct.Manifest())
	for _, change := range []struct{ from, to string }{
		{from: `"--provider=openshift"`, to: `"--provider=openshift","--skip-auth-regex=.*"`},
		{from: `"image":"proxy"`, to: `"image":"proxy","command":["socat"]`},
		{from: `"image":"proxy"`, to: `"image":"other"`},
		{from: `"mountPath":"/etc/tls/private"`, to: `"mountPath":"/elsewhere"`},
	} {
		changed := bytes.Replace(stored, []byte(change.from), []byte(change.to), 1)
		if bytes.Equal(changed, stored) {
			t.Fatalf("the cluster has no %s", change.from)
		}
		ct.Expect(t, "a new cluster with "+change.to, ct.Decode(ct.Create(t, ct.OpenShiftConfig(), changed)), ct.Decode(stored))
		ct.Expect(t, "an update to "+change.to, ct.Decode(ct.Update(t, ct.OpenShiftConfig(), changed, stored)), ct.Decode(stored))
	}
}

func TestAClusterThatKueueHandsToMultiKueueIsLeftAsItCame(t *testing.T) {
	const handedOver = "spec: {managedBy: kueue.x-k8s.io/multikueue}"
	for _, cfg := range []*settings.Config{ct.Config(), new(settings.Default()), ct.OpenShiftConfig()} {
		for _, manifest := range [][]byte{
			ct.Manifest("spec: {enableInTreeAutoscaling: true, autoscalerOptions: {idleTimeoutSeconds: 1}}"),
			ct.Manifest("spec: {authOptions: {secretName: s}}"),
			ct.WithEnv(tokenFromSecret("mine", "auth_token")),
			ct.Manifest("spec: {rayVersion: null}", ct.HeadContainers("[{name: ray, image: 'rayproject/ray:2.54.0'}]")),
		} {
			afterFirstCall := ct.Create(t, cfg, manifest)
			got := ct.Decode(ct.Create(t, cfg, ct.Edit(afterFirstCall, handedOver)))
			if diff := cmp.Diff(ct.Decode(ct.Edit(manifest, handedOver)), got, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		}
	}
}

func TestAPodGetsWhatItsTemplateWouldHave(t *testing.T) {
	manifest := ct.WithEnv("{name: OWN}")
	mesh := corev1.Container{Name: "mesh"}
	for _, cfg := range []*settings.Config{ct.Config(), ct.OpenShiftConfig()} {
		want := profile.Head(ct.Decode(ct.Create(t, cfg, manifest))).Pod
		want.Containers = slices.Insert(want.Containers, 0, mesh)

		cfg.PodInjection = true
		stored := ct.Create(t, cfg, manifest)
		template := ct.Decode(stored).Spec.HeadGroupSpec.Template
		ct.Expect(t, "the template's containers", template.Spec.Containers, profile.Head(ct.Decode(manifest)).Pod.Containers)

		// A service mesh has put its container first.
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Labels["ray.io/node-type"] = "head"
		pod.Spec.Containers = slices.Insert(pod.Spec.Containers, 0, mesh)
		injector := profile.Injector{Cluster: ct.Decode(stored), Profile: ct.ProfileOf(stored), Config: cfg}
		injected := &corev1.Pod{}
		if err := json.Unmarshal(ct.Apply(ct.Must(json.Marshal(pod)), injector.PodPatch(pod)), injected); err != nil {
			t.Fatal(err)
		}
		ct.Expect(t, "the pod", &injected.Spec, want)
	}
}

func TestWhichClustersGetTLSInTheirPods(t *testing.T) {
	ownEnv := ct.Manifest(ct.HeadContainers("[{name: ray, env: [{name: OWN}]}]"))
	inTemplates := ct.Create(t, ct.Config(), ownEnv)
	for name, tc := range map[string]struct {
		manifest, old []byte
		want          bool
	}{
		"not a cluster with no lists of its own": {manifest: ct.Manifest()},
		"a cluster with its own env":             {manifest: ownEnv, want: true},
		"not the cluster of a RayJob":            {manifest: ct.Edit(ownEnv, ct.OfRayJob)},

		"not a cluster with TLS in its templates, when it is scaled":        {manifest: inTemplates, old: inTemplates},
		"a cluster with TLS in its templates, when its manifest is applied": {manifest: ownEnv, old: inTemplates, want: true},
		"not if the switch would replace the pods": {
			manifest: ct.Edit(ownEnv, "spec: {upgradeStrategy: {type: Recreate}}"),
			old:      inTemplates,
		},
		"not if the switch would lose the image of the OAuth proxy": {
			manifest: ownEnv,
			old:      ct.Create(t, ct.OpenShiftConfig(), ownEnv),
		},
	} {
		stored := ct.Update(t, new(settings.Default()), tc.manifest, tc.old)
		ct.Expect(t, name, ct.ProfileOf(stored).InPods, tc.want)
	}
}

func TestRandomClustersAreMutatedOnceAndThenAccepted(t *testing.T) {
	edits := []string{
		"spec: {rayVersion: 2.39.0}",
		"spec: {rayVersion: 2.52.0}",
		"spec: {workerGroupSpecs: null}",
		"spec: {enableInTreeAutoscaling: true}",
		"spec: {autoscalerOptions: {env: [{name: RAY_USE_TLS, value: '0'}]}}",
		"spec: {authOptions: {secretName: s}}",
		"metadata: {annotations: {a: b}}",
		"spec: {workerGroupSpecs: [" + ct.WorkerGroup + ", {groupName: b, minReplicas: 0, maxReplicas: 1, " +
			"template: {spec: {imagePullSecrets: [{name: own}], containers: [{name: w}]}}}]}",
		"spec: {headGroupSpec: {template: {spec: {volumes: [{name: keelson-tls}, {name: own}], initContainers: [{name: own}]}}}}",
		"spec: {headGroupSpec: {template: {spec: {serviceAccountName: own, securityContext: {runAsUser: 0}}}}}",
		"metadata: {name: null, generateName: job-}",
		ct.HeadContainers("[{name: ray, resources: {limits: {cpu: 1}}}, {name: ray-job-submitter}]"),
		ct.HeadContainers("[{name: ray, env: [{name: A}, {name: A}]}, {name: oauth-proxy}]"),
	}
	configs := []func() *settings.Config{ct.Config, ct.PublishingConfig, ct.OpenShiftConfig}
	r := rand.New(rand.NewPCG(7, 8))
	for range 500 {
		manifest := ct.Manifest()
		for range r.IntN(6) {
			manifest = ct.Edit(manifest, edits[r.IntN(len(edits))])
		}
		cfg := configs[r.IntN(len(configs))]()
		cfg.PodInjection = r.IntN(2) == 0
		stored := ct.Create(t, cfg, manifest)
		if again := ct.Update(t, configs[r.IntN(len(configs))](), stored, stored); !bytes.Equal(again, stored) {
			t.Fatalf("under other settings, an update turns %s into %s", stored, again)
		}
		spec := &ct.Decode(stored).Spec
		if utils.IsAuthEnabled(spec) && version.MustParse(spec.RayVersion).LessThan(version.MustParse("2.52.0")) {
			t.Fatalf("KubeRay would refuse %s", stored)
		}
	}
}
