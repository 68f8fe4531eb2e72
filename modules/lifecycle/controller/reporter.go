package controller

import (
	"fmt"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/lifecycle/handler"
	"github.com/keelson-io/keelson/modules/lifecycle/health"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/platform/actionlog"
)

// action is a value of the label "action" of keelson_lifecycle_actions_total.
type action string

const (
	actionTaint        action = "taint"
	actionUntaint      action = "untaint"
	actionEvict        action = "evict"
	actionEvictRefused action = "evict_refused"
	actionHalt         action = "halt"
	actionOpen         action = "open"
	actionRestart      action = "restart"
	actionHandOver     action = "hand_over"
)

// eventFormat keeps a message within the API server's limit on an Event's note.
const eventFormat = "%.900s"

// reporter is the one place that writes the module's Events, metrics and action log.
type reporter struct {
	dryRun bool
	agents []*health.Agent
	events events.EventRecorder
	log    actionlog.Log

	nodes   *prometheus.GaugeVec
	halted  *prometheus.GaugeVec
	actions *prometheus.CounterVec

	// tripped holds each safety limit that has been reported, with the node that it was reported on.
	tripped map[health.Scope]*corev1.Node
}

func newReporter(
	cfg settings.Lifecycle, agents []*health.Agent, recorder events.EventRecorder, log actionlog.Log,
	registry prometheus.Registerer,
) *reporter {
	// A dry run changes nothing, so it has nothing to log.
	if cfg.DryRun {
		log = actionlog.Log{}
	}
	factory := promauto.With(registry)
	r := &reporter{
		dryRun: cfg.DryRun,
		agents: agents,
		events: recorder,
		log:    log,
		nodes: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "keelson_lifecycle_nodes",
			Help: "Nodes in an agent's scope, by health.",
		}, []string{"agent", "health"}),
		halted: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "keelson_lifecycle_halted",
			Help: "1 while a safety limit stops new taints and evictions for an agent, anywhere.",
		}, []string{"agent"}),
		actions: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "keelson_lifecycle_actions_total",
			Help: "Taints added and removed, evictions made and refused, repairs, and safety limits tripped.",
		}, []string{"action", "dry_run"}),
		tripped: map[health.Scope]*corev1.Node{},
	}
	// An alert on the increase would miss the first count of a series that did not start at 0.
	for _, a := range []action{actionTaint, actionUntaint, actionEvict, actionEvictRefused, actionHalt, actionOpen, actionRestart, actionHandOver} {
		r.counter(a)
	}
	return r
}

func (r *reporter) counter(a action) prometheus.Counter {
	return r.actions.WithLabelValues(string(a), strconv.FormatBool(r.dryRun))
}

// record counts an action, and gives it an Event.
func (r *reporter) record(a action, reason string, subject, related runtime.Object, message string) {
	r.counter(a).Inc()
	eventType := corev1.EventTypeWarning
	if a == actionUntaint || a == actionOpen {
		eventType = corev1.EventTypeNormal
	}
	if r.dryRun {
		reason = "DryRun" + reason
		message = "Dry run, nothing was changed: " + message
	}
	r.events.Eventf(subject, related, eventType, reason, string(a), eventFormat, message)
}

// warn records an Event about something that keelson could not or would not do.
func (r *reporter) warn(reason string, subject runtime.Object, message string) {
	r.events.Eventf(subject, nil, corev1.EventTypeWarning, reason, "observe", eventFormat, message)
}

// tainted takes the object that was patched, which is the node or its CustomNodeResource.
func (r *reporter) tainted(node *corev1.Node, patched client.Object, taint, reason string) {
	r.log.Record(patched, "Taint", reason, "taint", taint)
	r.record(actionTaint, "Tainted", node, nil, fmt.Sprintf("Added %s, as %s", taint, reason))
}

func (r *reporter) untainted(node *corev1.Node, patched client.Object, taint, reason string) {
	r.log.Record(patched, "Untaint", reason, "taint", taint)
	r.record(actionUntaint, "Untainted", node, nil, fmt.Sprintf("Removed %s, as %s", taint, reason))
}

func (r *reporter) evicted(pod *corev1.Pod, node *corev1.Node, reason string) {
	r.log.Record(pod, "Evict", reason, "node", node.Name)
	r.record(actionEvict, "Evicted", pod, node, "Evicted, as "+reason)
}

func (r *reporter) opened(node *corev1.Node, taint string) {
	const reason = "the node's agents work"
	r.log.Record(node, "Open", reason, "taint", taint)
	r.record(actionOpen, "Opened", node, nil, fmt.Sprintf("Removed the start-up taint %s, as %s", taint, reason))
}

func (r *reporter) restarted(pod *corev1.Pod, node *corev1.Node, reason string) {
	r.log.Record(pod, "Restart", reason, "node", node.Name)
	r.record(actionRestart, "AgentRestarted", node, pod, "Evicted the agent's pod so that it starts again, as "+reason)
}

func (r *reporter) restartFailed(node *corev1.Node, reason string, cause error) {
	r.warn("RestartFailed", node, fmt.Sprintf("The agent's pod was not restarted, though %s: %v", reason, cause))
}

func (r *reporter) handedOver(node *corev1.Node, condition corev1.NodeConditionType, reason string) {
	r.log.Record(node, "HandOver", reason, "condition", condition)
	r.record(actionHandOver, "HandedOver", node, nil, fmt.Sprintf("Set the condition %s, as %s", condition, reason))
}

func (r *reporter) tookBack(node *corev1.Node, condition corev1.NodeConditionType) {
	r.log.Record(node, "TakeBack", "no unhealthy agent asks for it", "condition", condition)
}

func (r *reporter) evictionRefused(pod *corev1.Pod, node *corev1.Node, reason string, refusal error) {
	r.record(actionEvictRefused, "EvictionRefused", pod, node, fmt.Sprintf("Not evicted, though %s: %v", reason, refusal))
}

func (r *reporter) wouldTaint(node *corev1.Node, reason string) {
	r.record(actionTaint, "Tainted", node, nil, "the node would be tainted, as "+reason)
}

func (r *reporter) wouldUntaint(node *corev1.Node, agent string) {
	r.record(actionUntaint, "Untainted", node, nil, "the taint for agent "+agent+" would be removed")
}

func (r *reporter) wouldEvict(pod *corev1.Pod, node *corev1.Node, reason string) {
	r.record(actionEvict, "Evicted", pod, node, "the pod would be evicted, as "+reason)
}

func (r *reporter) evictionSkipped(pod *corev1.Pod, reason string) {
	// A dry run adds no taint, so nothing is known of what the taint would keep out.
	if !r.dryRun {
		r.warn("EvictionSkipped", pod, fmt.Sprintf(
			"Not evicted, though %s. The taint did not keep this pod off the node, and would not keep off its replacement",
			reason))
	}
}

func (r *reporter) taintWithheld(node *corev1.Node, agent string) {
	r.warn("TaintWithheld", node, fmt.Sprintf(
		"Agent %s has no pod here, and our taint would keep out its next. Let its DaemonSet tolerate %s",
		agent, handler.TaintKey))
}

func (r *reporter) cannotTaint(node *corev1.Node, reason string) {
	r.warn("CannotTaint", node, fmt.Sprintf(
		"There is no CustomNodeResource to taint, so nothing is evicted, though %s. Install its CRD, or use handler node",
		reason))
}

func (r *reporter) probeMisconfigured(node *corev1.Node, cause error) {
	r.warn("ProbeMisconfigured", node, fmt.Sprintf("The kubelet's health is unknown, and is not held against it: %v", cause))
}

// reportDecision sets the gauges, and reports each safety limit that has tripped or cleared.
func (r *reporter) reportDecision(decision health.Decision) {
	for scope, node := range r.tripped {
		if decision.Limits[scope] == nil {
			delete(r.tripped, scope)
			r.log.Record(node, "Resume", "the safety limit has cleared", "agent", scope.Agent, "zone", scope.Zone)
		}
	}
	haltedAgents := sets.New[string]()
	for _, node := range decision.Nodes {
		for _, agent := range node.Agents {
			if agent.Limit != nil {
				haltedAgents.Insert(agent.Agent.Name)
				r.limitHolds(agent.Limit, node.Node)
			}
		}
	}
	for _, agent := range r.agents {
		count := decision.Counts[health.Scope{Agent: agent.Name}]
		r.nodes.WithLabelValues(agent.Name, "healthy").Set(float64(count.Total - count.Unhealthy))
		r.nodes.WithLabelValues(agent.Name, "unhealthy").Set(float64(count.Unhealthy))
		halted := 0.0
		if haltedAgents.Has(agent.Name) {
			halted = 1
		}
		r.halted.WithLabelValues(agent.Name).Set(halted)
	}
}

// limitHolds reports a safety limit once, on the first node that it holds back.
func (r *reporter) limitHolds(limit *health.TrippedLimit, node *corev1.Node) {
	if r.tripped[limit.Scope] != nil {
		return
	}
	r.tripped[limit.Scope] = node.DeepCopy()
	r.log.Record(node, "Halt", limit.Reason, "agent", limit.Scope.Agent, "zone", limit.Scope.Zone)
	r.record(actionHalt, "Halted", node, nil, "No new taints or evictions for agent "+limit.Scope.Agent+": "+limit.Reason)
}
