package ledger

import (
	"math/big"
	"slices"
	"sync"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// This file follows the shapes for which pods may be waiting, so that those can be woken when a node would take them.

// shapeTable numbers the shapes, so that a node needs only one bit for each. Its lock is taken after a node's.
//
// A number is used again once its shape is forgotten. A node that still has that bit then only checks one shape in vain.
type shapeTable struct {
	mu      sync.RWMutex
	numbers map[string]int
	// demands is by number. It has nil for a number that is free.
	demands []*kubelet.Demand
}

func (t *shapeTable) number(d *kubelet.Demand) int {
	t.mu.RLock()
	number, known := t.numbers[d.Shape]
	t.mu.RUnlock()
	if known {
		return number
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if number, known := t.numbers[d.Shape]; known {
		return number
	}
	number = slices.Index(t.demands, nil)
	if number < 0 {
		number = len(t.demands)
		t.demands = append(t.demands, nil)
	}
	if t.numbers == nil {
		t.numbers = map[string]int{}
	}
	t.numbers[d.Shape] = number
	t.demands[number] = d
	return number
}

// demand is nil for a shape that has been forgotten.
func (t *shapeTable) demand(number int) *kubelet.Demand {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.demands[number]
}

func (t *shapeTable) forget(wanted func(shape string) bool) (forgotAny bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for shape, number := range t.numbers {
		if !wanted(kubelet.OwnShape(shape)) {
			delete(t.numbers, shape)
			t.demands[number] = nil
			forgotAny = true
		}
	}
	return forgotAny
}

// refusedShapes is the shapes that one node has refused, by their numbers.
type refusedShapes struct {
	bits big.Int
	// churnedUnder has the shapes that were refused only because pods may be leaving, with the forecast of that time.
	churnedUnder map[int]*forecast
	// allUnder is a forecast under which the model is known to refuse all of the shapes.
	allUnder *forecast
}

func (r *refusedShapes) add(number int, churnedUnder *forecast) {
	r.bits.SetBit(&r.bits, number, 1)
	delete(r.churnedUnder, number)
	if churnedUnder == nil {
		return
	}
	if r.churnedUnder == nil {
		r.churnedUnder = map[int]*forecast{}
	}
	r.churnedUnder[number] = churnedUnder
}

func (r *refusedShapes) isEmpty() bool { return r.bits.Sign() == 0 }

func (r *refusedShapes) removeIf(match func(number int) bool) {
	for number := range r.bits.BitLen() {
		if r.bits.Bit(number) == 1 && match(number) {
			r.bits.SetBit(&r.bits, number, 0)
			delete(r.churnedUnder, number)
		}
	}
}

// NewlyFittingShapes returns the shapes that some node refused and would now take.
func (l *Ledger) NewlyFittingShapes() (shapes []string) {
	now := l.now()
	l.eachNode(func(n *node) { shapes = append(shapes, n.newlyFittingShapes(&l.shapes, now)...) })
	return shapes
}

// ForgetShapes stops following each shape for which wanted is false.
func (l *Ledger) ForgetShapes(wanted func(shape string) bool) {
	if l.shapes.forget(wanted) {
		l.eachNode(func(n *node) {
			n.refused.removeIf(func(number int) bool { return l.shapes.demand(number) == nil })
		})
	}
}

// newlyFittingShapes costs next to nothing on a node that has not changed, however many shapes wait.
func (n *node) newlyFittingShapes(table *shapeTable, now timestamp) (shapes []string) {
	if n.refused.isEmpty() || (n.report == nil && n.noReport != nil) {
		return nil
	}
	n.refresh(now)
	if n.cachedForecast != nil && n.cachedForecast == n.refused.allUnder {
		return nil
	}
	// The model's refusal lasts as long as the forecast. Any other reason can end by itself.
	allByModel := true
	n.refused.removeIf(func(number int) bool {
		demand := table.demand(number)
		if demand == nil {
			return true
		}
		v := n.verdict(demand, scenario{held: n.held}, nil, now)
		if v.Fits() && n.isPastChurn(number, now) {
			shapes = append(shapes, kubelet.OwnShape(demand.Shape))
			return true
		}
		allByModel = allByModel && v.Refusal != nil
		return false
	})
	n.refused.allUnder = nil
	if allByModel {
		n.refused.allUnder = n.cachedForecast
	}
	return shapes
}

// isPastChurn does not repeat the check for churn, which is slow. That
// would give the same answer until the node changes or the churn is over.
func (n *node) isPastChurn(shapeNumber int, now timestamp) bool {
	churnedUnder := n.refused.churnedUnder[shapeNumber]
	return churnedUnder == nil || churnedUnder != n.cachedForecast || now >= n.churnUntil()
}
