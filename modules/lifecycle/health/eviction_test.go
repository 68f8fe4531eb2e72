package health

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyAPodThatToleratesTheTaintAndCameAfterEvictAfterStays(t *testing.T) {
	agent := testAgent(t)
	s := newSimulation(agent, 3)
	s.set(0, NoPod)
	failed := at(time.Hour + 700*time.Millisecond)
	s.decide(failed)
	node := s.decide(failed.Add(time.Hour)).Nodes[0]
	everything := []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	for name, tc := range map[string]struct {
		created     time.Time
		tolerations []corev1.Toleration
		stays       bool
	}{
		"it was there before":             {created: at(time.Hour), tolerations: everything},
		"it came later, and is kept out":  {created: at(2 * time.Hour)},
		"it came later, and tolerates it": {created: at(2 * time.Hour), tolerations: everything, stays: true},
		"it came in the same second":      {created: at(time.Hour + 3*time.Minute), tolerations: everything, stays: true},
	} {
		t.Run(name, func(t *testing.T) {
			pod := testPod("job", "job", corev1.ConditionTrue)
			pod.CreationTimestamp = metav1.NewTime(tc.created)
			pod.Spec.Tolerations = tc.tolerations
			got := node.Candidates([]*Agent{agent}, node.Node, []*corev1.Pod{pod})
			if len(got) != 1 || got[0].ToleratesTaint != tc.stays {
				t.Errorf("the candidates are %+v", got)
			}
		})
	}
}
