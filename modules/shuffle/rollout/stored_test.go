package rollout

import (
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/render"
	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
)

// storedService is what an earlier release of keelson wrote for one service.
type storedService struct {
	userConfig  corev1.ConfigMap
	rss         v1alpha1.RemoteShuffleService
	statefulSet appsv1.StatefulSet
	deployments [2]appsv1.Deployment
}

func readStored(t *testing.T) *storedService {
	t.Helper()
	file, err := os.Open("testdata/stored-by-11a5a5e.yaml")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	s := &storedService{}
	decoder := utilyaml.NewYAMLToJSONDecoder(file)
	for _, into := range []any{&s.userConfig, &s.rss, &s.statefulSet, &s.deployments[0], &s.deployments[1]} {
		if err := decoder.Decode(into); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func overlay(t *testing.T, spec string, rss *v1alpha1.RemoteShuffleService) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(spec), &rss.Spec); err != nil {
		t.Fatal(err)
	}
}

// plan edits the spec, and returns the workloads that the next pass would write.
func (s *storedService) plan(t *testing.T, edit string) (*appsv1.StatefulSet, []*appsv1.Deployment) {
	t.Helper()
	overlay(t, edit, &s.rss)
	want, err := render.Service(&s.rss, &s.userConfig)
	if err != nil {
		t.Fatal(err)
	}
	servers := []observed.Server{shuffletest.Server(0, s.statefulSet.Status.UpdateRevision)}
	live := []*appsv1.Deployment{&s.deployments[0], &s.deployments[1]}
	coordinators := PlanCoordinators(CoordinatorInput{Live: live, Want: want, Draining: true})
	return PlanServers(&s.rss, &s.statefulSet, want, servers).StatefulSet, coordinators
}

func restartsPods(live, planned corev1.PodTemplateSpec) bool {
	defaulted := &corev1.PodTemplate{Template: *planned.DeepCopy()}
	coredefaults.SetObjectDefaults_PodTemplate(defaulted)
	defaulted.Template.Spec.DeprecatedServiceAccount = live.Spec.DeprecatedServiceAccount
	return !equality.Semantic.DeepEqual(live, defaulted.Template)
}

func TestUpgradingKeelsonRestartsNoPod(t *testing.T) {
	for edit, want := range map[string][]string{
		"{}":                           nil,
		"shuffleServer: {replicas: 5}": nil,
		"shuffleServer: {drain: {maxParallel: 2}}":                                 nil,
		"shuffleServer: {upgradeStrategy: {type: PartitionUpgrade, partition: 1}}": nil,
		"shuffleServer: {upgradeStrategy: {type: FullRestart}}":                    {"servers"},
		"shuffleServer: {image: new}":                                              {"servers"},
		"coordinator: {image: new}":                                                {"rss-coordinator-demo-0"},
	} {
		stored := readStored(t)
		statefulSet, deployments := stored.plan(t, edit)
		var restarted []string
		if restartsPods(stored.statefulSet.Spec.Template, statefulSet.Spec.Template) {
			restarted = append(restarted, "servers")
		}
		for i, planned := range deployments {
			if restartsPods(stored.deployments[i].Spec.Template, planned.Spec.Template) {
				restarted = append(restarted, planned.Name)
			}
		}
		shuffletest.Expect(t, "what restarts after the edit "+edit, restarted, want)
	}
}

func TestAStoredMinAvailableKeepsItsMeaning(t *testing.T) {
	shuffletest.Expect(t, "minAvailable of ten servers", readStored(t).rss.Spec.ShuffleServer.MinAvailable(10), 2)
}

func TestTheUsersNextRolloutBringsTheImprovements(t *testing.T) {
	statefulSet, deployments := readStored(t).plan(t, "{shuffleServer: {image: new}, coordinator: {image: new}}")
	container := statefulSet.Spec.Template.Spec.Containers[0]
	hook := container.Lifecycle.PreStop.Exec.Command[2]
	spread := deployments[0].Spec.Template.Spec.TopologySpreadConstraints[0]
	shuffletest.Expect(t, "the Netty port", container.Ports[2].ContainerPort, 17005)
	shuffletest.Expect(t, "whether the hook stops the JVM", strings.Contains(hook, "shuffle-server.pid"), true)
	shuffletest.Expect(t, "the topology key", spread.TopologyKey, corev1.LabelHostname)
}

func TestTheAnnotationKeepsItsJSON(t *testing.T) {
	const stored = `{"template":"a","improved":"b","adopted":true,"sync":true,"reset":true,"replicas":3,"strategy":"c",` +
		`"upgrade":{"type":"SpecificUpgrade","partition":1,"specificNames":["d"],"restart":["e"]}}`
	var before, after appsv1.StatefulSet
	before.Annotations = map[string]string{"keelson.io/applied": stored}
	applied, _ := AppliedOf(&before)
	applied.storeIn(&after)
	shuffletest.Expect(t, "the annotations", after.Annotations, before.Annotations)
}
