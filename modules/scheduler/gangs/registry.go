// Package gangs has what keelson adds to kube-scheduler's scheduling of pod groups.
//
// kube-scheduler places a gang in one cycle, and binds all of its members or none. It knows only Kubernetes' own
// PodGroup, so the Registry presents scheduler-plugins' PodGroup to it as one of those (present.go). The Registry
// also keeps younger gangs from starving an older one (turns.go), and looks after the gangs that wait (waiting.go).
package gangs

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	pluginsv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
)

// pluginsPrefix starts the name under which kube-scheduler knows a PodGroup of scheduler-plugins.
// No real object has a slash in its name, so the two kinds cannot be confused.
const pluginsPrefix = "scheduling.x-k8s.io/"

// NativeGroups names the resource of Kubernetes' own PodGroup.
func NativeGroups() schema.GroupVersionResource {
	return schedulingv1beta1.SchemeGroupVersion.WithResource("podgroups")
}

// PluginsGroups names the resource of scheduler-plugins' PodGroup.
func PluginsGroups() schema.GroupVersionResource {
	return pluginsv1alpha1.SchemeGroupVersion.WithResource("podgroups")
}

// Key names a gang as kube-scheduler knows it.
type Key struct{ Namespace, Name string }

// String names the PodGroup as its user knows it.
func (k Key) String() string {
	return "PodGroup " + k.Namespace + "/" + strings.TrimPrefix(k.Name, pluginsPrefix)
}

// OfPlugins is false for Kubernetes' own PodGroup.
func (k Key) OfPlugins() bool { return strings.HasPrefix(k.Name, pluginsPrefix) }

// KeyOf returns the gang that a pod names, in either API. Kubernetes' own wins if it names both.
func KeyOf(pod *corev1.Pod) (_ Key, named bool) {
	if group := pod.Spec.SchedulingGroup; group != nil {
		return Key{Namespace: pod.Namespace, Name: ptr.Deref(group.PodGroupName, "")}, true
	}
	if name := pod.Labels[pluginsv1alpha1.PodGroupLabel]; name != "" {
		return Key{Namespace: pod.Namespace, Name: pluginsPrefix + name}, true
	}
	return Key{}, false
}

// Registry follows the gangs of keelson's profiles. It is safe for concurrent use.
type Registry struct {
	schedules func(schedulerName string) bool
	clock     clock.PassiveClock
	// roomChanged says that something has happened which may let a waiting gang start.
	roomChanged atomic.Bool

	// delivery keeps the events that kube-scheduler is given in order. It is taken before mu.
	// kube-scheduler calls the Registry while it handles an event, so mu cannot serve for this.
	delivery    sync.Mutex
	groupEvents toolscache.ResourceEventHandler

	mu    sync.RWMutex
	gangs map[Key]*gang
	// version counts the PodGroups that have been made up for kube-scheduler.
	version int
	// busy is the time spent on failed attempts since the waiting gangs were last woken, at wokenAt.
	busy    time.Duration
	wokenAt time.Time
}

// gang exists while it has a PodGroup or a member.
type gang struct {
	key Key
	// At most one of these two is set.
	native  *schedulingv1beta1.PodGroup
	plugins *pluginsv1alpha1.PodGroup
	// presented is the PodGroup that kube-scheduler has. It is nil while the gang cannot be tried.
	presented *schedulingv1beta1.PodGroup

	// members leaves out the pods that are being deleted.
	members map[types.UID]*corev1.Pod
	bound   sets.Set[types.UID]
	// priority is the lowest that a member has had, and neverPreempts says that one has had that policy.
	priority      int32
	neverPreempts bool
	// started says that enough members were bound at once, and that one still is.
	started bool
	// partlyBoundAt is when the first member was seen bound.
	partlyBoundAt time.Time

	// refusedAt is when the gang's last attempt failed.
	refusedAt time.Time
	// claimed has the nodes that the gangs behind this one must leave to it.
	claimed sets.Set[string]
	// claimedAt is when the claim was last renewed.
	claimedAt time.Time
	// noticed is why the gang could not be tried at the last look, and told is what its members have been told.
	noticed, told string
}

// NewRegistry takes the test for whether a schedulerName is one of keelson's profiles.
func NewRegistry(schedules func(schedulerName string) bool, clk clock.PassiveClock) *Registry {
	return &Registry{schedules: schedules, clock: clk, gangs: map[Key]*gang{}}
}

// membership is KeyOf for the pods that count. One that is being deleted
// must not, or the members that replace it would be bound one by one.
func (r *Registry) membership(pod *corev1.Pod) (_ Key, isMember bool) {
	key, named := KeyOf(pod)
	return key, named && pod.DeletionTimestamp == nil && r.schedules(pod.Spec.SchedulerName)
}

// update changes a gang, and tells kube-scheduler of any change to its PodGroup. The caller holds r.delivery.
func (r *Registry) update(key Key, change func(*gang)) {
	r.mu.Lock()
	g := r.gangs[key]
	if g == nil {
		g = &gang{key: key, members: map[types.UID]*corev1.Pod{}, bound: sets.New[types.UID]()}
		r.gangs[key] = g
	}
	change(g)
	before := g.presented
	g.presented = r.groupToPresent(g)
	after := g.presented
	g.started = len(g.bound) > 0 && (g.started || (after != nil && len(g.bound) >= g.minCount()))
	if len(g.claimed) > 0 && !g.awaitsStart() {
		g.claimed = nil
		r.RoomChanged()
	}
	if g.native == nil && g.plugins == nil && len(g.members) == 0 {
		delete(r.gangs, key)
	}
	r.mu.Unlock()

	switch {
	case before == after:
	case before == nil:
		r.groupEvents.OnAdd(after, false)
	case after == nil:
		r.groupEvents.OnDelete(before)
	default:
		r.groupEvents.OnUpdate(before, after)
	}
}

func (g *gang) setMember(pod *corev1.Pod, now time.Time) {
	priority := schedulinghelpers.PodPriority(pod)
	if len(g.members) == 0 {
		g.priority = priority
		g.neverPreempts = false
	}
	g.priority = min(g.priority, priority)
	g.neverPreempts = g.neverPreempts || ptr.Deref(pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever
	if g.members[pod.UID] == nil {
		// The new member has not been told why it waits.
		g.told = ""
	}
	g.members[pod.UID] = pod
	if pod.Spec.NodeName == "" {
		return
	}
	if len(g.bound) == 0 {
		g.partlyBoundAt = now
	}
	g.bound.Insert(pod.UID)
}

func (g *gang) removeMember(uid types.UID) {
	delete(g.members, uid)
	g.bound.Delete(uid)
}

// minCount is 1 for a PodGroup that is no gang, and for one that is not known.
func (g *gang) minCount() int {
	switch {
	case g.plugins != nil:
		return max(1, int(g.plugins.Spec.MinMember))
	case g.native != nil && g.native.Spec.SchedulingPolicy.Gang != nil:
		return int(g.native.Spec.SchedulingPolicy.Gang.MinCount)
	default:
		return 1
	}
}

// complete says that kube-scheduler tries the gang.
func (g *gang) complete() bool { return g.presented != nil && len(g.members) >= g.minCount() }

func (g *gang) awaitsStart() bool { return g.complete() && len(g.bound) == 0 }

// partlyBound says that the gang's binds have begun, and have not reached its minimum. That takes
// a moment as a rule. It lasts if a bind has failed, or the leader has stopped in the middle.
func (g *gang) partlyBound() bool { return g.complete() && len(g.bound) > 0 && !g.started }

func (g *gang) unboundMembers() (pods []*corev1.Pod) {
	for uid, pod := range g.members {
		if !g.bound.Has(uid) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// isAheadOf orders gangs by priority, and then by age. Both must have been presented.
func (g *gang) isAheadOf(other *gang) bool {
	a, b := g.presented, other.presented
	return cmp.Or(
		cmp.Compare(ptr.Deref(b.Spec.Priority, 0), ptr.Deref(a.Spec.Priority, 0)),
		a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		cmp.Compare(a.Namespace, b.Namespace),
		cmp.Compare(a.Name, b.Name),
	) < 0
}

// Standing is how far a gang has come.
type Standing struct {
	MinCount, Bound int
	PartlyBound     bool
	// MinResources is what a PodGroup of scheduler-plugins wants to be free before it starts.
	MinResources corev1.ResourceList
}

// Shortfall says how far an attempt got: fitting members have a node, and the next has none.
func (s Standing) Shortfall(key Key, fitting int, next string) string {
	return fmt.Sprintf("%s needs %d members at once: %d fit, and then %s does not", key, s.MinCount, fitting, next)
}

// Standing is zero for a gang that is not known.
func (r *Registry) Standing(key Key) Standing {
	r.mu.RLock()
	defer r.mu.RUnlock()
	g := r.gangs[key]
	if g == nil {
		return Standing{}
	}
	standing := Standing{MinCount: g.minCount(), Bound: len(g.bound), PartlyBound: g.partlyBound()}
	if g.plugins != nil {
		standing.MinResources = g.plugins.Spec.MinResources
	}
	return standing
}
