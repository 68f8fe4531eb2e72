package kubelet

import "slices"

// scratch hands out zeroed slices that last until reset. A pod is tried on hundreds of
// nodes, and allocating for each try would cost more than the tries themselves.
type scratch[T any] struct{ used []T }

func (s *scratch[T]) take(n int) []T {
	if len(s.used)+n > cap(s.used) {
		s.used = make([]T, 0, 2*cap(s.used)+n)
	}
	s.used = s.used[:len(s.used)+n]
	part := s.used[len(s.used)-n:]
	clear(part)
	return slices.Clip(part)
}

func (s *scratch[T]) reset() { s.used = s.used[:0] }

func (a *attempt) scratchUsage() Usage {
	return Usage{amounts: a.spans.take(len(a.Resources) * (len(a.Zones) + 1))}
}

// keptSteps copies the steps out of the scratch space.
func (a *attempt) keptSteps() []Step {
	steps, amounts := slices.Clone(a.steps), scratch[int64]{make([]int64, 0, 2*len(a.steps)*len(a.Resources))}
	for i, step := range a.steps {
		steps[i].Request, steps[i].Free = amounts.take(len(step.Request)), amounts.take(len(step.Free))
		copy(steps[i].Request, step.Request)
		copy(steps[i].Free, step.Free)
	}
	return steps
}
