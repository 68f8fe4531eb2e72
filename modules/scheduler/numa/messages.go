package numa

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/platform/panics"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
)

// kube-scheduler writes each distinct reason into the pod's status, and again for preemption.
// These limits keep the plugin's part of that message under 2 KB, on any number of nodes.
const (
	maxReasonBytes = 400
	maxDetailBytes = 500

	briefRefusal = "cannot align the pod in the node's NUMA zones"
	briefOther   = "the node cannot take the pod now (see keelson explain)"
)

// reasons words the refusals of one scheduling cycle. The first few are given in full, and the rest in brief.
type reasons struct {
	mu          sync.Mutex
	detailed    sets.Set[string]
	detailBytes int
	worded      map[*ledger.Verdict]string
	// anyBrief says that some refusal by the model was not given in full.
	anyBrief bool
	misses   []miss
	// full lifts the limits, for a message that is not stored in the pod.
	full bool
	// oversized is set by NoteRefusal.
	oversized bool
}

// miss is a node that the model refused as it is, with no victim taken out.
type miss struct {
	node    string
	verdict *ledger.Verdict
}

func (r *reasons) forVerdict(verdict *ledger.Verdict, pod *corev1.Pod) string {
	if errors.Is(verdict.Blocked, ledger.ErrNoReport) {
		// This one names its cure, and is the same for all nodes.
		return verdict.Explain(pod)
	}
	if verdict.Refusal == nil {
		return r.forError(verdict.Blocked)
	}
	// Wording a refusal takes longer than finding it, and nodes in the same state share one.
	if known, done := r.wordedBefore(verdict); done {
		return known
	}
	reason := r.choose(verdict.Explain(pod), briefRefusal)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.worded == nil {
		r.worded = map[*ledger.Verdict]string{}
	}
	r.worded[verdict] = reason
	return reason
}

// wordedBefore is also done with any further refusal once one has not fitted into the message.
func (r *reasons) wordedBefore(verdict *ledger.Verdict) (reason string, done bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if reason, known := r.worded[verdict]; known {
		return reason, true
	}
	return briefRefusal, r.anyBrief
}

func (r *reasons) forError(err error) string { return r.choose(err.Error(), briefOther) }

func (r *reasons) choose(detail, brief string) string {
	if r.full {
		return detail
	}
	detail = shorten(detail)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.detailed.Has(detail) {
		return detail
	}
	if r.detailBytes+len(detail) > maxDetailBytes {
		r.anyBrief = r.anyBrief || brief == briefRefusal
		return brief
	}
	if r.detailed == nil {
		r.detailed = sets.New[string]()
	}
	r.detailed.Insert(detail)
	r.detailBytes += len(detail)
	return detail
}

func shorten(reason string) string {
	if len(reason) <= maxReasonBytes {
		return reason
	}
	return strings.ToValidUTF8(reason[:maxReasonBytes], "") + "..."
}

func (r *reasons) addMiss(node string, verdict *ledger.Verdict) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.misses = append(r.misses, miss{node: node, verdict: verdict})
}

// nearestMiss finds nothing if every refusal was given in full.
func (r *reasons) nearestMiss() (nearest miss, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.anyBrief {
		return miss{}, false
	}
	best := -1.0
	for _, m := range r.misses {
		share := m.verdict.Refusal.ShareFree()
		if share > best || (share == best && m.node < nearest.node) {
			best = share
			nearest = m
		}
	}
	return nearest, len(r.misses) > 0
}

// PostFilter makes no pod schedulable. It only adds the Notes to the pod's message.
func (*TopologyMatch) PostFilter(
	ctx context.Context, cycle fwk.CycleState, pod *corev1.Pod, _ fwk.NodeToStatusReader,
) (_ *fwk.PostFilterResult, status *fwk.Status) {
	defer panics.Recover(ctx, func(err error) { status = fwk.AsStatus(err) })
	return nil, fwk.NewStatus(fwk.Unschedulable, Notes(cycle, pod)...)
}

// GiveFullReasons makes Filter give every node's reason in full.
func GiveFullReasons(cycle fwk.CycleState) {
	if reasons := dataOf(cycle).reasons; reasons != nil {
		reasons.full = true
	}
}

// Notes is what there is to say about a pod that every node has refused, beyond each node's reason.
func Notes(cycle fwk.CycleState, pod *corev1.Pod) (notes []string) {
	reasons := dataOf(cycle).reasons
	if reasons == nil {
		return nil
	}
	if reasons.oversized {
		notes = append(notes, OversizedNote)
	}
	if nearest, found := reasons.nearestMiss(); found {
		notes = append(notes, fmt.Sprintf("nearest miss: %s: %s", nearest.node, shorten(nearest.verdict.Explain(pod))))
	}
	return notes
}
