// Package health knows whether each module can do its work, and if not, why.
//
// A module that lacks something is degraded. It goes on trying, and the other modules are not affected.
package health

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
)

// State is what one source, such as the module's informers, has to say about a module.
type State struct {
	// Starting is true until the source has first done its work.
	Starting bool
	// Problems are why the module is degraded.
	Problems []string
}

// Module is the health of one module on this replica. The zero value is healthy.
type Module struct {
	mu       sync.Mutex
	sources  []func() State
	problems map[string]string
	starting int
	// undecodable is kept apart from the sources, as its length is up to tenants.
	undecodable []func() []string
}

// AddSource adds a function that is asked whenever the module's health is. It must be quick, and do no I/O.
func (m *Module) AddSource(source func() State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sources = append(m.sources, source)
}

// AddUndecodable adds a function that names objects which cannot be decoded. They do not degrade the module.
func (m *Module) AddUndecodable(list func() []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.undecodable = append(m.undecodable, list)
}

func (m *Module) listUndecodable() []string {
	m.mu.Lock()
	lists := m.undecodable
	m.mu.Unlock()

	var all []string
	for _, list := range lists {
		all = append(all, list()...)
	}
	slices.Sort(all)
	return all
}

// SetProblem degrades the module until it is called again with the same key and a nil error.
func (m *Module) SetProblem(key string, problem error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if problem == nil {
		delete(m.problems, key)
		return
	}
	if m.problems == nil {
		m.problems = map[string]string{}
	}
	m.problems[key] = problem.Error()
}

// BeginStarting keeps the replica unready until the returned function is called, or the module is degraded.
func (m *Module) BeginStarting() (done func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.starting++
	return sync.OnceFunc(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.starting--
	})
}

// State sums up all sources.
func (m *Module) State() State {
	m.mu.Lock()
	sum := State{Starting: m.starting > 0, Problems: slices.Collect(maps.Values(m.problems))}
	sources := m.sources
	m.mu.Unlock()

	for _, source := range sources {
		state := source()
		sum.Starting = sum.Starting || state.Starting
		sum.Problems = append(sum.Problems, state.Problems...)
	}
	slices.Sort(sum.Problems)
	return sum
}

// Degraded returns why the module is degraded, or nil if it is not.
func (m *Module) Degraded() error {
	problems := m.State().Problems
	if len(problems) == 0 {
		return nil
	}
	return errors.New(strings.Join(problems, "; "))
}
