package shuffle

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/keelson-io/keelson/modules/platform"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/properties"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

func serving(ordinal int, revision string) member {
	name := fmt.Sprint("rss-shuffle-server-demo-", ordinal)
	return member{Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID(name + revision), Labels: map[string]string{appsv1.StatefulSetRevisionLabel: revision},
			Annotations: map[string]string{server.RPCPortAnnotation: "19997", server.HTTPPortAnnotation: "19996"},
		},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, PodIP: "192.0.2.1", Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			ContainerStatuses: []corev1.ContainerStatus{{Name: server.Container, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
		},
	}}
}

func TestAServerIsReleasedOnlyOnEvidence(t *testing.T) {
	const id = "192.0.2.1-19997-17001"
	start, node := time.Unix(1e9, 0), []uniffle.Node{{ID: id, IP: "192.0.2.1", GRPCPort: 19997}}
	excludes, assigns := uniffle.View{Excluded: node}, uniffle.View{Assignable: node}
	neighbour := uniffle.View{Excluded: []uniffle.Node{{ID: "192.0.2.1-20001", IP: "192.0.2.1", GRPCPort: 20001, JettyPort: 20000}}}
	type moment struct {
		second int
		views  []uniffle.View
		count  appCount
	}
	both := []uniffle.View{excludes, excludes}
	for name, tc := range map[string]struct {
		moments []moment
		want    v1alpha1.DrainStep
	}{
		"a zero count, one refresh after all confirm": {[]moment{{0, both, appCount{}}, {40, both, appCount{}}}, v1alpha1.StepReleased},
		"a zero count that may be stale":              {[]moment{{0, both, appCount{}}, {39, both, appCount{}}}, v1alpha1.StepEmptying},
		"an app":                                      {[]moment{{0, both, appCount{}}, {999, both, appCount{apps: 1}}}, v1alpha1.StepEmptying},
		"an unknown count":                            {[]moment{{0, both, appCount{}}, {999, both, appCount{err: errors.New("timeout")}}}, v1alpha1.StepEmptying},
		"one coordinator still assigns":               {[]moment{{999, []uniffle.View{excludes, assigns}, appCount{}}}, v1alpha1.StepExcluding},
		"no coordinator answers":                      {[]moment{{0, both, appCount{}}, {999, nil, appCount{}}}, v1alpha1.StepExcluding},
		"only a neighbour on the host is excluded":    {[]moment{{0, both, appCount{}}, {60, []uniffle.View{neighbour}, appCount{}}}, v1alpha1.StepExcluding},
		"a lapse restarts the wait":                   {[]moment{{0, both, appCount{}}, {30, []uniffle.View{assigns}, appCount{}}, {31, both, appCount{}}, {60, both, appCount{}}}, v1alpha1.StepEmptying},
		"an app after the release takes it back":      {[]moment{{0, both, appCount{}}, {40, both, appCount{}}, {41, both, appCount{apps: 1}}}, v1alpha1.StepEmptying},
		"a server that never registers":               {[]moment{{200, []uniffle.View{{}}, appCount{}}, {240, []uniffle.View{{}}, appCount{}}}, v1alpha1.StepReleased},
	} {
		t.Run(name, func(t *testing.T) {
			m, d := serving(0, "a"), &v1alpha1.Drain{Since: metav1.NewTime(start)}
			for _, at := range tc.moments {
				now := start.Add(time.Duration(at.second) * time.Second)
				advance(d, m, evidence{
					asked: now, answered: now, views: at.views, apps: map[types.UID]appCount{m.UID: at.count},
					excluded: []string{id, "192.0.2.1-19997", "192.0.2.1-19997-17000"}, settings: settingsOf(nil),
				})
			}
			expect(t, "the step ("+d.Message+")", d.Step, tc.want)
		})
	}
}

func TestExclusionLinesAreServerIDs(t *testing.T) {
	m, settings := serving(0, "a"), settingsOf(map[properties.Key]string{"rss.server.netty.port": "17005"})
	expect(t, "with no answer", m.ids(nil, settings), []string{"192.0.2.1-19997", "192.0.2.1-19997-17005"})
	moved := uniffle.Node{ID: "192.0.2.1-19998-17001", IP: "192.0.2.1", GRPCPort: 19998, JettyPort: 19996}
	expect(t, "when a busy port moved it", m.ids([]uniffle.View{{Assignable: []uniffle.Node{moved}}}, settings), []string{moved.ID})
}

func TestAServerWithNoDataToLoseNeverWedges(t *testing.T) {
	for want, edit := range map[string]func(*member){
		"":                                func(m *member) { m.Status.Conditions, m.Status.Phase = nil, corev1.PodPending },
		"it is not running":               func(m *member) { m.Status.ContainerStatuses[0].State = corev1.ContainerState{} },
		"its node is gone":                func(m *member) { m.nodeGone = true },
		"it is marked " + ForceAnnotation: func(m *member) { m.Annotations[ForceAnnotation] = "true" },
	} {
		m := serving(0, "a")
		edit(&m)
		expect(t, "why it may go", m.stopped(), want)
	}
}

func TestTheExclusionFileKeepsWhatIsNotOurs(t *testing.T) {
	const users = "# mine\n192.0.2.9-19997"
	drained := withExclusions(users+"\n192.0.2.8:19997", []string{"b", "a", "b"})
	expect(t, "during drains", drained, users+"\n"+blockStart+"\na\nb\n"+blockEnd+"\n")
	expect(t, "after them", withExclusions(drained, nil), users+"\n")
	expect(t, "with nothing to change", withExclusions(users, nil), users)
}

func TestAnUpgradeEndsOnlyOnCurrentStatusAndReadyPods(t *testing.T) {
	unready := serving(1, "new")
	unready.Status.Conditions = nil
	for name, tc := range map[string]struct {
		observed int64
		revision string
		members  []member
		done     bool
	}{
		"stale status, in which nothing looks outdated": {1, "old", []member{serving(0, "old"), serving(1, "old")}, false},
		"an outdated pod":      {2, "new", []member{serving(0, "old"), serving(1, "new")}, false},
		"a missing pod":        {2, "new", []member{serving(0, "new")}, false},
		"a pod that's unready": {2, "new", []member{serving(0, "new"), unready}, false},
		"all replaced":         {2, "new", []member{serving(0, "new"), serving(1, "new")}, true},
	} {
		t.Run(name, func(t *testing.T) {
			// Each step starts from the stored StatefulSet alone, as after a crash.
			step := func(rss *v1alpha1.RemoteShuffleService, live *appsv1.StatefulSet) rollout {
				r := planRollout(rss, live, mustRender(t, rss, "").servers, tc.members)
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
	if _, err := (&reconciler{children: platform.NewChildren(failing, failing, "shuffle")}).sync(t.Context(), rss); !errors.Is(err, outage) {
		t.Errorf("got %v, want the error, so that the pass is retried", err)
	}
}

func TestARollbackReplacesTheUnreadyServerThatHoldsUpTheRest(t *testing.T) {
	stuck := serving(1, "bad")
	stuck.Status.Conditions = nil
	drains := selectDrains(fleet{
		config: &v1alpha1.ShuffleServerConfig{}, members: []member{serving(0, "good"), stuck}, size: 3, replacing: 1,
		outdated: func(m member) bool { return m.revision() == "bad" },
	}, nil, time.Unix(1e9, 0))
	expect(t, "the step", drains[0].Step, v1alpha1.StepExcluding)
}
