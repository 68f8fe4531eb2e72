package ledger

import (
	"encoding/binary"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

const (
	// maxWorlds is how many states are told apart before they are merged into one range.
	maxWorlds = 48
	// maxEffort bounds one replay, to some milliseconds. Past it, pods are charged to every zone.
	maxEffort = 100_000
)

// worlds is a set of usages, one of which is the kubelet's.
type worlds map[string]kubelet.Usage

func (w worlds) add(u kubelet.Usage) {
	if w[string(u.AppendKey(nil))] = u; len(w) <= maxWorlds {
		return
	}
	for _, other := range w {
		u = u.Hull(other)
	}
	clear(w)
	w[string(u.AppendKey(nil))] = u
}

// sorted gives an order that does not vary between runs.
func (w worlds) sorted() []kubelet.Usage {
	all := make([]kubelet.Usage, 0, len(w))
	for _, key := range slices.Sorted(maps.Keys(w)) {
		all = append(all, w[key])
	}
	return all
}

// without is the worlds once a pod has gone from any of its places.
func (w worlds) without(r *resident) worlds {
	if len(r.places) == 0 {
		return w
	}
	after := worlds{}
	for _, used := range w.sorted() {
		for _, place := range r.places {
			if rest := used.Minus(r.freed(place)); rest.Possible() {
				after.add(rest)
			}
		}
	}
	return after
}

// stage is the worlds in which a given number of each chain's slots are filled.
type stage struct {
	filled []int
	now    tick
	worlds worlds
}

// risk names an admission that fails in some world.
type risk struct {
	shape string
	slot  int
}

type outcome struct {
	*timeline
	worlds worlds
	risks  sets.Set[risk]
	// rough says that orders were not followed, so risks is unknown.
	rough bool
}

// replay follows every order that the windows allow.
func (t *timeline) replay(budget int) outcome {
	out := outcome{timeline: t, risks: sets.New[risk]()}
	first := &stage{filled: make([]int, len(t.chains)), worlds: worlds{}}
	first.worlds.add(t.start)
	for level := map[string]*stage{"": first}; len(level) > 0; {
		next := map[string]*stage{}
		for _, key := range slices.Sorted(maps.Keys(level)) {
			s := level[key]
			deadline := t.deadline(s)
			if deadline == never {
				out.worlds = t.advance(s, horizon)
			}
			for c, chain := range t.chains {
				if s.filled[c] < len(chain.slots) && chain.slots[s.filled[c]].opens <= deadline && !t.fill(s, c, deadline, next, out.risks, &budget) {
					return outcome{timeline: t, rough: true}
				}
			}
		}
		level = next
	}
	return out
}

// deadline is the time by which the stage's next admission has happened.
func (t *timeline) deadline(s *stage) tick {
	deadline := never
	for c, chain := range t.chains {
		if s.filled[c] < len(chain.slots) {
			deadline = min(deadline, chain.slots[s.filled[c]].closes)
		}
	}
	return deadline
}

// advance frees the shares of the pods that are certainly gone by a time.
func (t *timeline) advance(s *stage, to tick) worlds {
	w := s.worlds
	for _, r := range t.residents {
		if r.standing != passing && s.now <= r.gone && r.gone < to {
			w = w.without(r)
		}
	}
	return w
}

// fill admits chain c's next pod in each of the stage's worlds. It is false if the budget runs out.
func (t *timeline) fill(s *stage, c int, deadline tick, next map[string]*stage, risks sets.Set[risk], budget *int) bool {
	chain, slot := t.chains[c], t.chains[c].slots[s.filled[c]]
	after := &stage{filled: slices.Clone(s.filled), now: max(s.now, slot.opens), worlds: worlds{}}
	after.filled[c]++
	var key []byte
	for _, count := range after.filled {
		key = binary.AppendUvarint(key, uint64(count))
	}
	if known := next[string(key)]; known != nil {
		after = known
	}
	before := t.advance(s, after.now).sorted()
	doubt := t.doubt(window{after.now, deadline}, t.admittedBy(s))
	for _, used := range before {
		prediction := t.machine.Admit(used.Plus(doubt), chain.demand)
		if *budget -= prediction.Effort; *budget < 0 || prediction.Incomplete {
			return false
		}
		for _, p := range prediction.Placements {
			after.worlds.add(used.Plus(p.Used).Plus(p.Held))
			for _, pod := range chain.pods {
				if pod.bound <= deadline && pod.deadline() >= after.now {
					pod.learn(p)
				}
			}
		}
		// Where a pod that has started would be rejected, the world is not ours.
		if prediction.Refusal != nil && slot.closes == horizon {
			risks.Insert(risk{chain.demand.Key, s.filled[c]})
			after.worlds.add(used)
		}
	}
	if len(after.worlds) > 0 {
		next[string(key)] = after
	}
	return true
}

// admittedBy tells the pods that may fill one of the stage's filled slots.
func (t *timeline) admittedBy(s *stage) func(*resident) bool {
	return func(r *resident) bool {
		c := slices.IndexFunc(t.chains, func(c chain) bool { return c.demand.Key == r.demand.Key })
		return s.filled[c] > 0 && r.bound <= t.chains[c].slots[s.filled[c]-1].closes
	}
}

// roughly covers every order at once, by charging each pod wherever it could be.
func (t *timeline) roughly(anywhere func(*kubelet.Demand) []kubelet.Placement) outcome {
	used := t.start
	for _, r := range t.residents {
		if r.standing == replayed {
			r.setPlaces(anywhere(r.demand))
		}
		switch share := r.freed(r.hull); {
		case r.standing == inReport && !r.live():
			used = used.Minus(share)
		case r.standing == replayed && r.live():
			used = used.Plus(share.Maybe())
		}
	}
	out := outcome{timeline: t, worlds: worlds{}, rough: true}
	out.worlds.add(used)
	return out
}
