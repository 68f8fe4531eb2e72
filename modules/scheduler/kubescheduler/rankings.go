package kubescheduler

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/clock"

	"github.com/keelson-io/keelson/modules/scheduler/numa"
)

const (
	// A ranking lacks the nodes that were not looked at or did not pass, so it serves only so long and so many pods.
	rankingLifetime = 2 * time.Second
	podsPerRanking  = 128
	maxRankings     = 256
)

// rankings remembers how the nodes scored for each recent signature. The next pod with that signature is scored only
// on the nodes whose pods have changed. kube-scheduler's own batching keeps one signature, and loses it to any other pod.
//
// A ranking only proposes a node, which must then pass every filter. Only the scheduling loop uses it.
type rankings struct {
	clock clock.PassiveClock
	// byLoad has the weight of each plugin whose score follows from what a node holds, and is not scaled by other nodes' scores.
	byLoad map[string]int64
	// others has the rest of the scoring plugins.
	others sets.Set[string]

	// bySignature is shared by all profiles. A signature includes the name of the profile.
	bySignature map[string]*ranking
	// current is the signature of the pod that is being placed. It is empty if the pod has none.
	current string
}

type ranking struct {
	candidates []candidate
	expires    time.Time
	podsLeft   int
	// clusterSize is how many nodes there were in all.
	clusterSize int
}

type candidate struct {
	node *corev1.Node
	// load is what the node held when it was last scored.
	load nodeLoad
	// score is the total, and fixed is the part of it that does not follow from the load.
	score, fixed int64
	// refused says that the node has failed a filter with this load.
	refused bool
}

type nodeLoad struct {
	pods             int
	milliCPU, memory int64
}

func loadOf(info fwk.NodeInfo) nodeLoad {
	requested := info.GetRequested()
	return nodeLoad{pods: len(info.GetPods()), milliCPU: requested.GetMilliCPU(), memory: requested.GetMemory()}
}

func newRankings(plugins framework.Framework, bySignature map[string]*ranking) *rankings {
	r := &rankings{clock: clock.RealClock{}, byLoad: map[string]int64{}, others: sets.New[string](), bySignature: bySignature}
	for _, plugin := range plugins.ListPlugins().Score.Enabled {
		switch plugin.Name {
		case names.NodeResourcesFit, names.NodeResourcesBalancedAllocation, numa.TopologyMatchName:
			r.byLoad[plugin.Name] = int64(plugin.Weight)
		default:
			r.others.Insert(plugin.Name)
		}
	}
	return r
}

// propose returns the best node that passes the filters. If it returns none, kube-scheduler searches all nodes.
func (r *rankings) propose(
	ctx context.Context, plugins framework.Framework, cycle fwk.CycleState, pod *corev1.Pod, signature fwk.PodSignature,
) string {
	r.current = string(signature)
	known := r.bySignature[r.current]
	if known == nil || pod.Status.NominatedNodeName != "" {
		return ""
	}
	usable := known.podsLeft > 0 && r.clock.Now().Before(known.expires)
	if usable && r.update(ctx, plugins, cycle, pod, known) {
		if node := known.best(ctx, plugins, cycle, pod); node != "" {
			known.podsLeft--
			return node
		}
	}
	delete(r.bySignature, r.current)
	return ""
}

// update scores the candidates whose load has changed. It returns false if that is not enough to bring the ranking up to date.
func (r *rankings) update(ctx context.Context, plugins framework.Framework, cycle fwk.CycleState, pod *corev1.Pod, known *ranking) bool {
	if clusterSize(plugins) != known.clusterSize {
		return false
	}
	nodes := plugins.SnapshotSharedLister().NodeInfos()
	var changed []*candidate
	var infos []fwk.NodeInfo
	for i := range known.candidates {
		c := &known.candidates[i]
		info, err := nodes.Get(c.node.Name)
		if err != nil || info.Node() != c.node {
			return false
		}
		if loadOf(info) != c.load {
			changed = append(changed, c)
			infos = append(infos, info)
		}
	}
	if len(changed) == 0 {
		return true
	}

	if !plugins.RunPreScorePlugins(ctx, cycle, pod, infos).IsSuccess() {
		return false
	}
	cycle.SetSkipScorePlugins(cycle.GetSkipScorePlugins().Union(r.others))
	for i, c := range changed {
		scores, status := plugins.RunRawScorePlugins(ctx, cycle, pod, infos[i])
		if !status.IsSuccess() {
			return false
		}
		c.load = loadOf(infos[i])
		c.score = c.fixed + r.partByLoad(scores)
		c.refused = false
	}
	return true
}

func (r *rankings) partByLoad(rawScores []fwk.PluginScore) (sum int64) {
	for _, raw := range rawScores {
		sum += r.byLoad[raw.Name] * raw.Score
	}
	return sum
}

func clusterSize(plugins framework.Framework) int {
	nodes, _ := plugins.SnapshotSharedLister().NodeInfos().List() // a snapshot never fails
	return len(nodes)
}

// best filters the candidates, from the highest score down, until one passes.
func (r *ranking) best(ctx context.Context, plugins framework.Framework, cycle fwk.CycleState, pod *corev1.Pod) string {
	for {
		var top *candidate
		for i := range r.candidates {
			if c := &r.candidates[i]; !c.refused && (top == nil || c.score > top.score) {
				top = c
			}
		}
		if top == nil {
			return ""
		}
		info, _ := plugins.SnapshotSharedLister().NodeInfos().Get(top.node.Name) // update has found it
		if plugins.RunFilterPluginsWithNominatedPods(ctx, cycle, pod, info).IsSuccess() {
			return top.node.Name
		}
		top.refused = true
	}
}

// remember takes the result of a search of all nodes for the current pod. scores is in the order of nodes.
func (r *rankings) remember(plugins framework.Framework, nodes []fwk.NodeInfo, scores []fwk.NodePluginScores) {
	if r.current == "" {
		return
	}
	now := r.clock.Now()
	maps.DeleteFunc(r.bySignature, func(_ string, old *ranking) bool { return now.After(old.expires) })
	if len(r.bySignature) >= maxRankings {
		oldest := slices.MinFunc(slices.Collect(maps.Keys(r.bySignature)), func(a, b string) int {
			return r.bySignature[a].expires.Compare(r.bySignature[b].expires)
		})
		delete(r.bySignature, oldest)
	}
	candidates := make([]candidate, len(nodes))
	for i, info := range nodes {
		total := scores[i].TotalScore
		candidates[i] = candidate{node: info.Node(), load: loadOf(info), score: total, fixed: total - r.partByLoad(scores[i].RawScores)}
	}
	r.bySignature[r.current] = &ranking{
		candidates:  candidates,
		expires:     now.Add(rankingLifetime),
		podsLeft:    podsPerRanking,
		clusterSize: clusterSize(plugins),
	}
}

// forget is for a change that may affect the score of any node.
func (r *rankings) forget() { clear(r.bySignature) }
