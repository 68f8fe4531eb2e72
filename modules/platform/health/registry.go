package health

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
)

const (
	startPoll = 20 * time.Millisecond
	poll      = time.Second
	// The reports are stored in the Lease at each renewal, so they must be small.
	maxLines      = 5
	maxLineLength = 400
)

// Registry holds the health of every module that is enabled.
type Registry struct {
	modules map[string]*Module
	log     logr.Logger
	ready   atomic.Bool
	reports atomic.Pointer[map[string]Report]
}

// Report is a short form of one module's health.
type Report struct {
	Problems    []string `json:"problems,omitempty"`
	Undecodable []string `json:"undecodable,omitempty"`
}

// NewRegistry returns a Registry for the named modules, and adds their metric.
func NewRegistry(names []string, log logr.Logger, metrics prometheus.Registerer) (*Registry, error) {
	r := &Registry{modules: map[string]*Module{}, log: log}
	r.reports.Store(&map[string]Report{})
	for _, name := range names {
		module := &Module{}
		r.modules[name] = module
		degraded := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name:        "keelson_module_degraded",
			Help:        "1 while a module lacks a permission, an API or something else that it needs.",
			ConstLabels: prometheus.Labels{"module": name},
		}, func() float64 {
			if module.Degraded() != nil {
				return 1
			}
			return 0
		})
		if err := metrics.Register(degraded); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Module returns the health of an enabled module.
func (r *Registry) Module(name string) *Module { return r.modules[name] }

// Ready is the readiness check. A degraded module does not fail it: an unready
// replica gets no admission requests, so every other module's webhooks would stop too.
func (r *Registry) Ready(*http.Request) error {
	if !r.ready.Load() {
		return errors.New("starting or stopping")
	}
	return nil
}

// Reports has an entry for each module that had something to report within the last second. It never waits, so it cannot delay the Lease's renewal.
func (r *Registry) Reports() map[string]Report { return *r.reports.Load() }

func shorten(lines []string) []string {
	var short []string
	for _, line := range lines[:min(len(lines), maxLines)] {
		short = append(short, fmt.Sprintf("%.*s", maxLineLength, line))
	}
	if len(lines) > maxLines {
		short = append(short, fmt.Sprintf("%d more, which the log names", len(lines)-maxLines))
	}
	return short
}

// Run keeps the readiness check and the reports up to date, and logs each change of health.
func (r *Registry) Run(ctx context.Context) error {
	defer r.ready.Store(false)
	logged := map[string][]string{}
	for {
		allStarted := r.refresh(logged)
		if allStarted && !r.ready.Load() {
			r.ready.Store(true)
		}
		pause := startPoll
		if r.ready.Load() {
			pause = poll
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

// refresh reports whether every module has started or is degraded.
func (r *Registry) refresh(logged map[string][]string) (allStarted bool) {
	allStarted = true
	reports := map[string]Report{}
	for name, module := range r.modules {
		state := module.State()
		if state.Starting && len(state.Problems) == 0 {
			allStarted = false
		}
		if !slices.Equal(state.Problems, logged[name]) {
			logged[name] = state.Problems
			r.logChange(name, state.Problems)
		}
		report := Report{Problems: shorten(state.Problems), Undecodable: shorten(module.listUndecodable())}
		if len(report.Problems)+len(report.Undecodable) > 0 {
			reports[name] = report
		}
	}
	r.reports.Store(&reports)
	return allStarted
}

func (r *Registry) logChange(module string, problems []string) {
	if len(problems) > 0 {
		r.log.Error(nil, "The module is degraded", "module", module, "problems", problems)
	} else {
		r.log.Info("The module has recovered", "module", module)
	}
}
