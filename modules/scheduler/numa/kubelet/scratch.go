package kubelet

import "slices"

// scratch hands out zeroed slices that are valid until reset. A pod is tried on hundreds of
// nodes, and allocating for each try would cost more than the tries themselves.
type scratch[T any] struct{ buffer []T }

func (s *scratch[T]) take(n int) []T {
	if len(s.buffer)+n > cap(s.buffer) {
		// Slices that were handed out before keep the old array.
		s.buffer = make([]T, 0, 2*cap(s.buffer)+n)
	}
	start := len(s.buffer)
	s.buffer = s.buffer[:start+n]
	part := s.buffer[start:]
	clear(part)
	return slices.Clip(part)
}

// copyOf returns a copy of values in the scratch space.
func (s *scratch[T]) copyOf(values []T) []T {
	part := s.take(len(values))
	copy(part, values)
	return part
}

func (s *scratch[T]) reset() { s.buffer = s.buffer[:0] }
