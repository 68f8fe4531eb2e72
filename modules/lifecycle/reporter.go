package lifecycle

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
)

// action is something that is done, as its metric and its Event name it.
type action struct{ metric, reason, severity string }

func tainted() action   { return action{"taint", "Tainted", corev1.EventTypeWarning} }
func untainted() action { return action{"untaint", "Untainted", corev1.EventTypeNormal} }
func evicted() action   { return action{"evict", "Evicted", corev1.EventTypeWarning} }
func refused() action   { return action{"evict_refused", "EvictionRefused", corev1.EventTypeWarning} }
func halted() action    { return action{"halt", "Halted", corev1.EventTypeWarning} }

// reporter gives each action and each halt an Event and a metric.
type reporter struct {
	dryRun        bool
	events        events.EventRecorder
	nodes, halted *prometheus.GaugeVec
	actions       *prometheus.CounterVec
}

func newReporter(cfg settings.Lifecycle, recorder events.EventRecorder, registry prometheus.Registerer) *reporter {
	factory := promauto.With(registry)
	r := &reporter{
		dryRun: cfg.DryRun, events: recorder,
		nodes: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "keelson_lifecycle_nodes", Help: "Nodes in an agent's scope, by health.",
		}, []string{"agent", "health"}),
		halted: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "keelson_lifecycle_halted", Help: "1 while a brake stops new taints and evictions for an agent, anywhere.",
		}, []string{"agent"}),
		actions: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "keelson_lifecycle_actions_total", Help: "Taints placed and lifted, evictions made and refused, and halts.",
		}, []string{"action", "dry_run"}),
	}
	// An alert on the increase would miss a series' first count.
	for _, a := range []action{tainted(), untainted(), evicted(), refused(), halted()} {
		r.actions.WithLabelValues(a.metric, strconv.FormatBool(r.dryRun))
	}
	return r
}

func (r *reporter) did(a action, subject, related runtime.Object, message string) {
	r.actions.WithLabelValues(a.metric, strconv.FormatBool(r.dryRun)).Inc()
	if r.dryRun {
		a.reason, message = "DryRun"+a.reason, "Dry run, nothing was changed: "+message
	}
	r.events.Eventf(subject, related, a.severity, a.reason, a.metric, "%.900s", message)
}

func (r *reporter) warn(node *corev1.Node, reason, message string) {
	r.events.Eventf(node, nil, corev1.EventTypeWarning, reason, "observe", "%.900s", message)
}

// announce sets the gauges, and reports each new halt on one of the nodes that it holds.
func (r *reporter) announce(agents []*agent, p, last plan) {
	for _, a := range agents {
		t, held := p.census[scope{agent: a}], 0.0
		r.nodes.WithLabelValues(a.Name, "healthy").Set(float64(t.nodes - t.unhealthy))
		r.nodes.WithLabelValues(a.Name, "unhealthy").Set(float64(t.unhealthy))
		told := map[string]bool{}
		for _, v := range p.verdicts {
			if !v.records[a.Name].Halted {
				continue
			}
			held = 1
			if why := p.haltOf(v, a); last.haltOf(v, a) == "" && !told[why] {
				told[why] = true
				r.did(halted(), v.node, nil, "No new taints or evictions for agent "+a.Name+": "+why)
			}
		}
		r.halted.WithLabelValues(a.Name).Set(held)
	}
}
