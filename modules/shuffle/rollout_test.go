package shuffle

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/modules/platform/actionlog"
	"github.com/keelson-io/keelson/modules/platform/children"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

func TestAnUpgradeEndsOnlyOnCurrentStatusAndReadyPods(t *testing.T) {
	unready := serving(1, "new")
	unready.registration = registration{}
	for name, tc := range map[string]struct {
		observed int64
		revision string
		members  []member
		done     bool
	}{
		"stale status, in which nothing looks outdated": {1, "old", []member{serving(0, "old"), serving(1, "old")}, false},
		"an outdated pod":     {2, "new", []member{serving(0, "old"), serving(1, "new")}, false},
		"a missing pod":       {2, "new", []member{serving(0, "new")}, false},
		"an unregistered pod": {2, "new", []member{serving(0, "new"), unready}, false},
		"all replaced":        {2, "new", []member{serving(0, "new"), serving(1, "new")}, true},
	} {
		t.Run(name, func(t *testing.T) {
			// Each step starts from the stored StatefulSet alone, as after a crash.
			step := func(rss *v1alpha1.RemoteShuffleService, live *appsv1.StatefulSet) rollout {
				r := planRollout(rss, live, mustRender(t, rss, ""), tc.members)
				r.finish(tc.members, nil)
				return r
			}
			set := step(demo(t, "shuffleServer: {replicas: 2, sync: true}"), nil).set
			set = step(demo(t, "shuffleServer: {replicas: 2, sync: true, image: new}"), set).set
			set.Generation, set.Status = 2, appsv1.StatefulSetStatus{ObservedGeneration: tc.observed, UpdateRevision: tc.revision}
			expect(t, "whether it is done", step(demo(t, "shuffleServer: {replicas: 2, image: new}"), set).Upgrade == nil, tc.done)
		})
	}
}

func TestAFailedReadOfTheStatefulSetChangesNothing(t *testing.T) {
	outage := errors.New("outage")
	// Any write would panic on the missing fields of this reconciler.
	failing := fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		Get: func(context.Context, client.WithWatch, client.ObjectKey, client.Object, ...client.GetOption) error {
			return outage
		},
	}).Build()
	rss := demo(t, "shuffleServer: {autoscaler: {enable: true, hpaSpec: {maxReplicas: 5}}}")
	rss.Finalizers = []string{finalizer}
	r := &reconciler{live: failing, children: children.NewWriter(failing, failing, actionlog.Log{}, "shuffle"), clock: clock.RealClock{}}
	if _, err := r.sync(t.Context(), rss); !errors.Is(err, outage) {
		t.Errorf("got %v, want the error, so that the pass is retried", err)
	}
}

// stored reads what the release at commit 11a5a5e wrote for one service.
func stored(t *testing.T) (*v1alpha1.RemoteShuffleService, *corev1.ConfigMap, *observation) {
	t.Helper()
	file, err := os.Open("testdata/stored-by-11a5a5e.yaml")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	rss, user := &v1alpha1.RemoteShuffleService{}, &corev1.ConfigMap{}
	o := &observation{set: &appsv1.StatefulSet{}, deployments: []*appsv1.Deployment{{}, {}}}
	decoder := utilyaml.NewYAMLToJSONDecoder(file)
	for _, into := range []client.Object{user, rss, o.set, o.deployments[0], o.deployments[1]} {
		if err := decoder.Decode(into); err != nil {
			t.Fatal(err)
		}
	}
	return rss, user, o
}

// restarts plans a pass, and says which workloads would get new pods.
func restarts(t *testing.T, rss *v1alpha1.RemoteShuffleService, user *corev1.ConfigMap, o *observation) (names []string) {
	t.Helper()
	var err error
	if o.want, err = render(rss, user); err != nil {
		t.Fatal(err)
	}
	differ := func(live, planned corev1.PodTemplateSpec) bool {
		withDefaults := &corev1.PodTemplate{Template: *planned.DeepCopy()}
		coredefaults.SetObjectDefaults_PodTemplate(withDefaults)
		withDefaults.Template.Spec.DeprecatedServiceAccount = live.Spec.DeprecatedServiceAccount
		return !equality.Semantic.DeepEqual(live, withDefaults.Template)
	}
	r := planRollout(rss, o.set, o.want, []member{serving(0, o.set.Status.UpdateRevision)})
	if differ(o.set.Spec.Template, r.set.Spec.Template) {
		names = append(names, "servers")
	}
	for i, planned := range planCoordinators(o, true) {
		if differ(o.deployments[i].Spec.Template, planned.Spec.Template) {
			names = append(names, planned.Name)
		}
	}
	return names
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
		rss, user, o := stored(t)
		if err := yaml.UnmarshalStrict([]byte(edit), &rss.Spec); err != nil {
			t.Fatal(err)
		}
		expect(t, "what restarts after the edit "+edit, restarts(t, rss, user, o), want)
	}
}

func TestAStoredMinAvailableKeepsItsMeaning(t *testing.T) {
	rss, _, _ := stored(t)
	expect(t, "minAvailable of ten servers", rss.Spec.ShuffleServer.MinAvailable(10), 2)
}

func TestTheUsersNextRolloutBringsTheImprovements(t *testing.T) {
	rss, user, o := stored(t)
	rss.Spec.ShuffleServer.Image, rss.Spec.Coordinator.Image = "new", "new"
	restarts(t, rss, user, o)
	main := planRollout(rss, o.set, o.want, nil).set.Spec.Template.Spec.Containers[0]
	expect(t, "the Netty port", main.Ports[2].ContainerPort, 17005)
	expect(t, "whether the hook stops the JVM", strings.Contains(main.Lifecycle.PreStop.Exec.Command[2], "shuffle-server.pid"), true)
	expect(t, "the spreading", planCoordinators(o, false)[0].Spec.Template.Spec.TopologySpreadConstraints[0].TopologyKey, corev1.LabelHostname)
}
