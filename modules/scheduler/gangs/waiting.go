package gangs

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

const (
	// restFactor keeps the attempts that we ask for to a fifth of the scheduler's time, however many gangs wait.
	restFactor = 4
	// defaultStartTimeout is scheduler-plugins' default for scheduleTimeoutSeconds.
	defaultStartTimeout = time.Minute
	// recentStart bounds the work that is lost if we mistake a gang that has lost members for one that never started.
	recentStart = 10 * time.Minute
)

// WaitingReason is the reason of the Event on a member of a gang that is not tried.
const WaitingReason = "WaitingForGang"

// RoomChanged says that a waiting gang may fit now.
func (r *Registry) RoomChanged() { r.roomChanged.Store(true) }

// Due returns a member of each gang that is worth trying again now. kube-scheduler
// itself tries a gang again only after a back-off, which grows to over 10 s.
func (r *Registry) Due() map[string]*corev1.Pod {
	due := map[string]*corev1.Pod{}
	for _, member := range r.dueMembers() {
		due[string(member.UID)] = r.Present(member)
	}
	return due
}

func (r *Registry) dueMembers() (members []*corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	rested := r.clock.Since(r.wokenAt) >= (1+restFactor)*r.busy
	wakeAll := rested && r.roomChanged.Swap(false)
	if wakeAll {
		r.busy = 0
		r.wokenAt = r.clock.Now()
	}
	for _, g := range r.gangs {
		waits := g.complete() && !g.refusedAt.IsZero() && len(g.bound) < len(g.members)
		if waits && (wakeAll || g.partlyBound()) {
			members = append(members, g.unboundMembers()[0])
		}
	}
	return members
}

// WhyNotTried is empty if kube-scheduler tries the gang. Otherwise it does so without a word.
func (r *Registry) WhyNotTried(key Key) string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if g := r.gangs[key]; g != nil {
		return g.whyNotTried()
	}
	return (&gang{key: key}).whyNotTried()
}

func (g *gang) whyNotTried() string {
	switch {
	case g.complete():
		return ""
	case g.presented != nil:
		return fmt.Sprintf("%s needs %d members, and only %d exist", g.key, g.minCount(), len(g.members))
	case g.native != nil:
		return fmt.Sprintf("%s sets %s, which keelson does not support", g.key, unsupportedField(g.native))
	case g.key.OfPlugins():
		return fmt.Sprintf("%s (%s) does not exist, or its CRD is not installed", g.key, PluginsGroups().Group)
	default:
		return fmt.Sprintf("%s does not exist, or the cluster does not serve %s", g.key, NativeGroups().GroupVersion())
	}
}

// Notice is something to say about, or do to, some members of a gang.
type Notice struct {
	Members []*corev1.Pod
	Reason  string
	// HasGroup says that the PodGroup exists and can be used.
	HasGroup bool
}

// Untried returns, once, the gangs that have not been tried for the same reason as at the last call.
// Members come one after another, and a reason that passes by itself is not worth an Event.
func (r *Registry) Untried() (notices []Notice) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, g := range r.gangs {
		if len(g.bound) == len(g.members) {
			continue
		}
		reason := g.whyNotTried()
		if reason != "" && reason == g.noticed && reason != g.told {
			notices = append(notices, Notice{Members: g.unboundMembers(), Reason: reason, HasGroup: g.presented != nil})
			g.told = reason
		}
		g.noticed = reason
	}
	return notices
}

// Stranded returns the bound members of each gang whose start broke off, and whose other members have found no node since.
func (r *Registry) Stranded() (notices []Notice) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, g := range r.gangs {
		if !g.partlyBound() || g.refusedAt.Sub(g.partlyBoundAt) < g.startTimeout() || !g.wasPlacedWholeLately(r.clock.Now()) {
			continue
		}
		notice := Notice{Reason: fmt.Sprintf("only %d of the %d members that %s needs were bound, and the others found no node in %s",
			len(g.bound), g.minCount(), g.key, g.startTimeout())}
		for uid := range g.bound {
			notice.Members = append(notice.Members, g.members[uid])
		}
		notices = append(notices, notice)
	}
	return notices
}

func (g *gang) startTimeout() time.Duration {
	if g.plugins != nil && g.plugins.Spec.ScheduleTimeoutSeconds != nil && *g.plugins.Spec.ScheduleTimeoutSeconds > 0 {
		return time.Duration(*g.plugins.Spec.ScheduleTimeoutSeconds) * time.Second
	}
	return defaultStartTimeout
}

// wasPlacedWholeLately looks in the API's own times for proof that a start broke off. A replica that has
// just begun did not see the gang start, and the members that wait may only be replacements for lost ones.
func (g *gang) wasPlacedWholeLately(now time.Time) bool {
	firstBind := now
	for uid := range g.bound {
		_, scheduled := podutil.GetPodCondition(&g.members[uid].Status, corev1.PodScheduled)
		if scheduled == nil {
			return false
		}
		if scheduled.LastTransitionTime.Time.Before(firstBind) {
			firstBind = scheduled.LastTransitionTime.Time
		}
	}
	existed := 0
	for _, member := range g.members {
		if !member.CreationTimestamp.After(firstBind) {
			existed++
		}
	}
	return existed >= g.minCount() && now.Sub(firstBind) < recentStart
}
