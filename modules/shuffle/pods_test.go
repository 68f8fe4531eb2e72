package shuffle

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// serving is an idle server that takes work.
func serving(ordinal int, revision string) member {
	name := fmt.Sprint("rss-shuffle-server-demo-", ordinal)
	main := corev1.Container{Name: server.Container}
	workload.StopJVMFirst(&main, "pid")
	return member{registration: registration{active: true, assigned: true}, load: &uniffle.Load{}, Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID(name + revision), Labels: map[string]string{appsv1.StatefulSetRevisionLabel: revision},
			Annotations: map[string]string{server.RPCPortAnnotation: "19997", server.HTTPPortAnnotation: "19996"},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{main}},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, PodIP: fmt.Sprint("192.0.2.", ordinal+1), Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			ContainerStatuses: []corev1.ContainerStatus{{Name: server.Container, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
		},
	}}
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

func TestAServersOwnAnswerBeatsAnOldStatus(t *testing.T) {
	m := serving(0, "a")
	m.Status = corev1.PodStatus{Phase: corev1.PodPending}
	m.load = &uniffle.Load{Partitions: 3}
	expect(t, "why it may go", m.stopped(), "")
}

func TestExclusionLinesAreServerIDs(t *testing.T) {
	m := serving(0, "a")
	m.Annotations[nettyAnnotation] = "17005"
	guessed := []string{"192.0.2.1-19997", "192.0.2.1-19997-17005"}
	for id, want := range map[string][]string{
		"192.0.2.1-19998-17001": {"192.0.2.1-19998-17001"},
		"two\nlines":            guessed,
		"# a comment":           guessed,
		"":                      guessed,
	} {
		moved := uniffle.Node{ID: id, IP: "192.0.2.1", GRPCPort: 19998, JettyPort: 19996}
		expect(t, "the lines for "+id, m.ids(coordinatorStates{{view: uniffle.View{Nodes: map[string][]uniffle.Node{moved.IP: {moved}}}}}), want)
	}
	expect(t, "with no answer", m.ids(nil), guessed)
}

func TestWhatCoordinatorsMakeOfAServer(t *testing.T) {
	now := time.Unix(1e9, 0)
	ago := func(seconds int) time.Time { return now.Add(-time.Duration(seconds) * time.Second) }
	m := serving(0, "a")
	m.Status.ContainerStatuses[0].State.Running.StartedAt.Time = ago(100)
	for name, tc := range map[string]struct {
		// These are in seconds before now. The coordinator has not heard of the server if heard is 0.
		coordinatorStarted, heard int
		status                    string
		want                      string
	}{
		"a heartbeat":                        {999, 5, "ACTIVE", "{true true false false}"},
		"a failed disk":                      {999, 5, "UNHEALTHY", "{false false false false}"},
		"only its predecessor's heartbeat":   {999, 101, "ACTIVE", "{false false false false}"},
		"a coordinator that just restarted":  {10, 0, "", "{true true false true}"},
		"and has heard nothing for a minute": {61, 0, "", "{false false false false}"},
	} {
		running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(ago(tc.coordinatorStarted))}}
		c := coordinatorState{Pod: &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "rss-coordinator", State: running}}}}}
		if tc.heard > 0 {
			c.view.Nodes = map[string][]uniffle.Node{"192.0.2.1": {{IP: "192.0.2.1", GRPCPort: 19997, Status: tc.status, HeardAt: ago(tc.heard).UnixMilli()}}}
		}
		expect(t, name+": active, assigned, barred, assumed", fmt.Sprint(coordinatorStates{c}.registrationOf(m, exclusionFile{}, now)), tc.want)
	}
}
