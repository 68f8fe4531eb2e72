package kubelet

// effortLimit bounds one prediction. One unit of effort is about one set of zones examined.
const effortLimit = 60_000

// Prediction is everything that can happen when the kubelet is given a pod.
type Prediction struct {
	// Placements has each way in which the pod may be admitted. Only Admit fills it in.
	Placements []Placement
	// Choices has, for each way in which the pod may be admitted, the zones that the
	// kubelet chooses. Only Check fills it in.
	Choices [][]Step
	// Refusal is set if the kubelet may reject the pod, even if it may also admit it.
	Refusal *Refusal
	// Incomplete says that there were too many cases to follow. Refusal is then set.
	Incomplete bool
	// Effort is the work that the prediction took, for callers that bound their own.
	Effort int
}

// Step is one choice of zones: for a container, or under pod scope for the whole pod.
type Step struct {
	Zones Mask
	// Request and Free have an element for each resource. Free is the least that Zones had free before.
	Request, Free []int64
}

// Admit predicts the kubelet's answer, and what the pod will use, on a machine of which used is taken.
func (m *Machine) Admit(used Usage, d *Demand) Prediction {
	return m.predict(used, d, searchOptions{placements: true})
}

// Check is Admit for a caller that needs Choices and no Placements. It is quicker.
func (m *Machine) Check(used Usage, d *Demand) Prediction {
	return m.predict(used, d, searchOptions{})
}

type searchOptions struct {
	// placements asks for Prediction.Placements in place of Prediction.Choices.
	placements bool
	// packCores assumes that the kubelet grants CPUs core by core. See packing.go.
	packCores bool
}

// predict first assumes nothing about how cores are packed, because few reports say. It makes
// that assumption only in a second search, for a pod that would otherwise be refused.
func (m *Machine) predict(used Usage, d *Demand, options searchOptions) Prediction {
	cautious := m.explore(used, d, options)
	if cautious.Refusal == nil {
		return cautious
	}
	inDoubt := len(cautious.Placements)+len(cautious.Choices) > 0
	if !m.packingMatters(d) && (!inDoubt || !m.knowsCores(used)) {
		return cautious
	}
	options.packCores = true
	packed := m.explore(used, d, options)
	result := cautious
	if packed.Refusal == nil && len(packed.Placements)+len(packed.Choices) > 0 {
		result = packed
	}
	result.Effort = cautious.Effort + packed.Effort
	return result
}

// AdmitExactly is Admit with the narrowest placements that the usage allows.
func (m *Machine) AdmitExactly(used Usage, d *Demand) Prediction {
	if m.knowsCores(used) {
		if packed := m.explore(used, d, searchOptions{placements: true, packCores: true}); len(packed.Placements) > 0 {
			return packed
		}
	}
	return m.Admit(used, d)
}

// explore runs the admission once for each combination of answers to the open decisions.
func (m *Machine) explore(used Usage, d *Demand, options searchOptions) (p Prediction) {
	effort, complete := m.search(used, d, options, func(a *attempt) {
		refusal := a.admit(d)
		switch {
		case a.abandoned():
			// No real machine gives this combination of answers, or the search is over.
		case refusal != nil:
			if p.Refusal == nil {
				p.Refusal = refusal
			}
		case options.placements:
			p.Placements = appendIfNew(p.Placements, a.placement(d))
		default:
			p.Choices = append(p.Choices, a.copySteps())
		}
	})
	p.Effort = effort
	if !complete {
		p.Refusal = TooManyCases()
		p.Incomplete = true
	}
	return p
}

// search calls run with a fresh attempt until every combination of answers has been given, or the effort has run out.
func (m *Machine) search(used Usage, d *Demand, options searchOptions, run func(*attempt)) (effort int, complete bool) {
	a, reused := d.attempts.Get().(*attempt)
	if !reused {
		a = &attempt{}
	}
	defer d.attempts.Put(a)
	a.startSearch()
	for more := true; more && a.effort <= effortLimit; more = a.branches.nextRun() {
		a.startRun(m, used, options)
		if a.impossible {
			// The usage contradicts itself, whatever the answers.
			break
		}
		// This is the cost of the run itself, beyond the sets that it examines.
		a.effort += 50 + 10*len(m.Zones)*len(d.containers)
		run(a)
	}
	return a.effort, a.effort <= effortLimit
}

// HowMany counts the pods of one shape that an empty machine is sure to admit, up to a limit.
func (m *Machine) HowMany(d *Demand, limit int) (count int) {
	var used Usage
	for ; count < limit; count++ {
		prediction := m.Admit(used, d)
		if prediction.Refusal != nil {
			break
		}
		place := AnyOf(prediction.Placements)
		used = used.Plus(place.Used).Plus(place.InitKept).Plus(place.Regrant.Memory)
	}
	return count
}
