package kubescheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// scoresOf is what kube-scheduler's own search would find, by the names of the nodes that pass.
func scoresOf(t *testing.T, s *Simulator, plugins wrappedProfile, pod *corev1.Pod) map[string]int64 {
	attempt := s.Try(t.Context(), pod)
	passing := slices.DeleteFunc(s.Nodes(), func(info fwk.NodeInfo) bool { return !attempt.On(t.Context(), info).IsSuccess() })
	plugins.RunPreScorePlugins(t.Context(), attempt.cycle, pod, passing)
	scores, status := plugins.Framework.RunScorePlugins(t.Context(), attempt.cycle, pod, passing)
	if !status.IsSuccess() {
		t.Fatal(status)
	}
	byNode := map[string]int64{}
	for _, score := range scores {
		byNode[score.Name] = score.TotalScore
	}
	return byNode
}

func TestARankingChoosesAsGoodANodeAsASearchWould(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var nodes []*corev1.Node
	for i := range 30 {
		node := nodeWith(fmt.Sprint("node-", i), 4+r.Int64N(28))
		if i%7 == 0 {
			node.Spec.Taints = []corev1.Taint{{Key: "avoid", Effect: corev1.TaintEffectPreferNoSchedule}}
		}
		nodes = append(nodes, node)
	}
	simulate(t, nodes, nil, func(s *Simulator, plugins wrappedProfile) {
		plugins.rankings.clock = clocktesting.NewFakePassiveClock(time.Now())
		proposed := 0
		// The last pods find the cluster full.
		for i := range 300 {
			app := r.IntN(6)
			pod := shapes.Burstable(shapes.Pod(fmt.Sprint("pod-", i), fmt.Sprintf("%dm memory=%dGi", 500*(1+app), 6-app)))
			scores := scoresOf(t, s, plugins, pod)
			signature := string(plugins.SignPod(t.Context(), pod))
			before := plugins.rankings.bySignature[signature]
			node, _, _, err := s.Place(t.Context(), pod)
			if _, passes := scores[node]; err != nil || passes != (len(scores) > 0) {
				t.Fatalf("pod %d goes to %q with the error %v, and these nodes pass: %v", i, node, err, scores)
			}
			for other, score := range scores {
				if score > scores[node] {
					t.Fatalf("pod %d goes to %s with %d points, although %s has %d", i, node, scores[node], other, score)
				}
			}
			if before != nil && before == plugins.rankings.bySignature[signature] {
				proposed++
			}
		}
		if proposed < 200 {
			t.Errorf("a ranking served only %d of the pods", proposed)
		}
	})
}

func TestARankingIsDroppedWhenItMayBeWrong(t *testing.T) {
	pod := shapes.Burstable(shapes.Pod("pod", "100m"))
	repelling := shapes.Burstable(shapes.Pod("repelling", "100m"))
	term := corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"a": "b"}}}
	repelling.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: term}},
	}}
	for name, tc := range map[string]struct {
		change func(*Simulator, *clocktesting.FakeClock)
		kept   bool
	}{
		"nothing happens": {change: func(*Simulator, *clocktesting.FakeClock) {}, kept: true},
		"time passes":     {change: func(_ *Simulator, clock *clocktesting.FakeClock) { clock.Step(rankingLifetime) }},
		"a node changes":  {change: func(s *Simulator, _ *clocktesting.FakeClock) { s.Nodes()[0].SetNode(nodeWith("a", 64)) }},
		"a pod with an affinity is placed": {change: func(s *Simulator, _ *clocktesting.FakeClock) {
			s.Try(t.Context(), repelling).Add(t.Context(), "a")
		}},
	} {
		simulate(t, []*corev1.Node{nodeWith("a", 8), nodeWith("b", 8)}, nil, func(s *Simulator, plugins wrappedProfile) {
			clock := clocktesting.NewFakeClock(time.Now())
			plugins.rankings.clock = clock
			if _, _, _, err := s.Place(t.Context(), pod); err != nil {
				t.Fatal(err)
			}
			tc.change(s, clock)
			hint := plugins.GetNodeHint(t.Context(), pod, plugins.SignPod(t.Context(), pod), s.Try(t.Context(), pod).cycle, 0)
			if (hint != "") != tc.kept {
				t.Errorf("when %s, the hint is %q", name, hint)
			}
		})
	}
}
