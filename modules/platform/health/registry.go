package health

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	startPoll = 20 * time.Millisecond
	logPoll   = time.Second
	// A summary is stored in the Lease at each renewal, so it must be small.
	maxLines      = 5
	maxLineLength = 400
)

// Registry holds the health of every module that is enabled.
type Registry struct {
	modules map[string]*Module
	log     logr.Logger
	ready   atomic.Bool
}

// NewRegistry returns a Registry for the named modules, and adds their metric.
func NewRegistry(names []string, log logr.Logger, metrics prometheus.Registerer) (*Registry, error) {
	r := &Registry{modules: map[string]*Module{}, log: log}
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

// Summary returns a short form of the state of each module that has something to report.
func (r *Registry) Summary() map[string]State {
	summary := map[string]State{}
	for name, module := range r.modules {
		state := module.State()
		if len(state.Problems)+len(state.Undecodable) > 0 {
			summary[name] = State{Problems: shorten(state.Problems), Undecodable: shorten(state.Undecodable)}
		}
	}
	return summary
}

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

// Run makes the replica ready once every module has started or is degraded, and then logs each change of health.
func (r *Registry) Run(ctx context.Context) error {
	started := func(context.Context) (bool, error) { return r.allStarted(), nil }
	if wait.PollUntilContextCancel(ctx, startPoll, true, started) == nil {
		r.ready.Store(true)
		// The runtime would keep the garbage of start-up for minutes.
		debug.FreeOSMemory()
	}
	logged := map[string][]string{}
	wait.UntilWithContext(ctx, func(context.Context) { r.logChanges(logged) }, logPoll)
	r.ready.Store(false)
	return nil
}

func (r *Registry) allStarted() bool {
	for _, module := range r.modules {
		state := module.State()
		if state.Starting && len(state.Problems) == 0 {
			return false
		}
	}
	return true
}

func (r *Registry) logChanges(logged map[string][]string) {
	for name, module := range r.modules {
		problems := module.State().Problems
		if slices.Equal(problems, logged[name]) {
			continue
		}
		logged[name] = problems
		if len(problems) > 0 {
			r.log.Error(nil, "The module is degraded", "module", name, "problems", problems)
		} else {
			r.log.Info("The module has recovered", "module", name)
		}
	}
}
