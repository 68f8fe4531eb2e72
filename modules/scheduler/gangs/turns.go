package gangs

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// A gang that cannot start holds nothing, so smaller gangs go ahead of it, and could do so for ever.
// They may, for as long as that costs the waiting gang nothing. Once it would fit but for the gangs that have
// overtaken it, it claims the nodes that it would use, and no gang behind it starts there. So it waits
// at most for the overtakers that run already, and no gang waits for nodes that a strict queue would have given it.

const (
	// claimLifetime is longer than the queue leaves a gang untried. It ends the claim of one that is no longer tried at all.
	claimLifetime = 10 * time.Minute
	// claimGrace keeps a claim through the moment in which a node is unsure of a pod that has just left.
	claimGrace = 5 * time.Second
)

// HasClaim reports whether a gang has claimed any node.
func (r *Registry) HasClaim(key Key) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.gangs[key] != nil && len(r.gangs[key].claimed) > 0
}

// Overtakers returns the bound members of the gangs that are behind one which waits to start.
func (r *Registry) Overtakers(key Key) (pods []*corev1.Pod) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	waiting := r.gangs[key]
	if waiting == nil || !waiting.awaitsStart() {
		return nil
	}
	for _, other := range r.gangs {
		if len(other.bound) == 0 || other.presented == nil || !waiting.isAheadOf(other) {
			continue
		}
		for uid := range other.bound {
			pods = append(pods, other.members[uid])
		}
	}
	return pods
}

// Refused notes a failed attempt, and how long it took. wanted has the nodes that the gang would use but for its overtakers, if any.
func (r *Registry) Refused(key Key, took time.Duration, wanted []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.busy += took
	g := r.gangs[key]
	if g == nil {
		return
	}
	g.refusedAt = r.clock.Now()
	switch {
	case len(wanted) > 0 && g.awaitsStart():
		// Equally good nodes are picked at random. A claim that moved with each pick would let overtakers back in.
		g.claimed = g.claimed.Union(sets.New(wanted...))
		g.claimedAt = g.refusedAt
	case len(g.claimed) > 0 && g.refusedAt.Sub(g.claimedAt) > claimGrace:
		g.claimed = nil
		r.RoomChanged()
	}
}

// ClaimsAgainst maps each node that a gang must not start on to a gang ahead of it that has claimed the node.
func (r *Registry) ClaimsAgainst(key Key) map[string]Key {
	r.mu.RLock()
	defer r.mu.RUnlock()
	g := r.gangs[key]
	if g == nil || g.presented == nil || g.partlyBound() {
		return nil
	}
	// A gang that has started may replace the members that it needs, but not grow.
	if g.started && len(g.bound) < g.minCount() {
		return nil
	}
	claims := map[string]Key{}
	for _, other := range r.gangs {
		if len(other.claimed) == 0 || !other.isAheadOf(g) || r.clock.Since(other.refusedAt) > claimLifetime {
			continue
		}
		for node := range other.claimed {
			if earlier, claimed := claims[node]; !claimed || other.isAheadOf(r.gangs[earlier]) {
				claims[node] = other.key
			}
		}
	}
	return claims
}
