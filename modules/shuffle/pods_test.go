package shuffle

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// serving is an idle server that takes work.
func serving(ordinal int, revision string) member {
	name := fmt.Sprint("rss-shuffle-server-demo-", ordinal)
	return member{registration: registration{active: true, assigned: true}, load: &uniffle.Load{}, Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID(name + revision), Labels: map[string]string{appsv1.StatefulSetRevisionLabel: revision},
			Annotations: map[string]string{server.RPCPortAnnotation: "19997", server.HTTPPortAnnotation: "19996"},
		},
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
		expect(t, "the lines for "+id, m.ids(coordinatorStates{{view: uniffle.View{Nodes: []uniffle.Node{moved}}}}), want)
	}
	expect(t, "with no answer", m.ids(nil), guessed)
}
