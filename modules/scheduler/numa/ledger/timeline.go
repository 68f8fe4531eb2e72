package ledger

import (
	"cmp"
	"maps"
	"slices"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// timeline is what has happened on a node since one reading of its report, each
// event with the window in which it took place.
type timeline struct {
	machine *kubelet.Machine
	start   kubelet.Usage
	chains  []chain
	// residents is every pod that holds, or held, a share.
	residents []*resident
	// stray is usage that the report puts down to pods that the API no longer has.
	stray kubelet.Usage
}

// chain is the admissions of one shape of pod. Which of the pods fills which
// slot makes no difference to the machine, so their order need not be explored.
type chain struct {
	demand *kubelet.Demand
	slots  []window
	pods   []*resident
}

type window struct{ opens, closes tick }

type resident struct {
	*entry
	standing standing
	// places is where the pod can be. For a replayed pod it grows as the replay runs.
	places []kubelet.Placement
	hull   kubelet.Placement
}

type standing int

const (
	// inReport pods are part of the timeline's start.
	inReport standing = iota
	// replayed pods are admitted during the timeline.
	replayed
	// passing pods came and went, perhaps before the report, or were rejected.
	// They only cast doubt on the admissions of their time.
	passing
)

func (n *node) timeline(r reading) *timeline {
	t := &timeline{machine: r.Machine, start: r.Used}
	for uid, used := range r.Consumers {
		if n.entries[uid] == nil {
			t.stray = t.stray.Plus(used)
		}
	}
	chains := map[string]*chain{}
	holders := slices.DeleteFunc(slices.Collect(maps.Values(n.entries)), func(e *entry) bool {
		_, listed := r.Consumers[e.uid]
		return e.turn != nil || !listed && !r.Machine.Aligns(e.demand)
	})
	slices.SortFunc(holders, func(a, b *entry) int { return cmp.Compare(a.uid, b.uid) })
	for _, e := range holders {
		res := &resident{entry: e}
		switch {
		case r.includes.Has(e):
			res.setPlaces(n.footprints(r, e))
			t.start = t.start.Plus(res.hull.Used.Groups())
		case !r.Machine.Aligns(e.demand):
			continue
		case e.live() || e.admitted != never && e.bound > r.received:
			res.standing = replayed
			if chains[e.demand.Key] == nil {
				chains[e.demand.Key] = &chain{demand: e.demand}
			}
			chains[e.demand.Key].pods = append(chains[e.demand.Key].pods, res)
		default:
			res.standing = passing
			res.setPlaces(n.anyFootprint(e.demand))
		}
		t.residents = append(t.residents, res)
	}
	for _, key := range slices.Sorted(maps.Keys(chains)) {
		t.chains = append(t.chains, chains[key].paired())
	}
	return t
}

// paired matches the earliest opening with the earliest closing, and so on. That
// allows every schedule that the pods' own windows allow, and puts slots in order.
func (c chain) paired() chain {
	var opens, closes []tick
	for _, pod := range c.pods {
		opens, closes = append(opens, pod.bound), append(closes, pod.deadline())
	}
	slices.Sort(opens)
	slices.Sort(closes)
	for i := range opens {
		c.slots = append(c.slots, window{opens[i], closes[i]})
	}
	return c
}

func (r *resident) setPlaces(places []kubelet.Placement) {
	r.places, r.hull = places, kubelet.HullOf(places)
}

// learn notes that the pod may have been placed so.
func (r *resident) learn(p kubelet.Placement) {
	const most = 16
	if slices.ContainsFunc(r.places, p.Equal) {
		return
	}
	if len(r.places) == 0 {
		r.hull = p
	}
	if r.places, r.hull = append(r.places, p), kubelet.HullOf([]kubelet.Placement{r.hull, p}); len(r.places) > most {
		r.places = []kubelet.Placement{r.hull}
	}
}

// freed is what comes back when the pod goes from one of its places.
func (r *resident) freed(p kubelet.Placement) kubelet.Usage {
	if r.standing == replayed {
		return p.Used.Plus(p.Held)
	}
	return p.Used
}

// doubt is what must be added to a replayed usage for an admission that happens
// within w: shares that may have been freed, and shares that no report shows.
// Init memory counts for a replayed pod only if admitted says that it may be in.
func (t *timeline) doubt(w window, admitted func(*resident) bool) (doubt kubelet.Usage) {
	doubt = doubt.Minus(t.stray.Maybe())
	maybe := func(u kubelet.Usage) {
		if !u.IsZero() {
			doubt = doubt.Plus(u.Maybe())
		}
	}
	for _, r := range t.residents {
		if r.gone < w.opens || r.standing != inReport && r.bound > w.closes {
			continue
		}
		switch r.standing {
		case passing:
			maybe(r.hull.Used)
			maybe(r.hull.Held)
		case inReport:
			maybe(r.hull.Held)
		case replayed:
			if !admitted(r) {
				continue
			}
		}
		if r.started >= w.opens {
			maybe(r.hull.Init)
		}
		if r.standing != passing && r.leaving <= w.closes {
			doubt = doubt.Minus(r.freed(r.hull).Maybe())
		}
	}
	return doubt
}
