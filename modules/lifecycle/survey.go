package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
)

// NodeReport is what lifecycle makes of one node.
type NodeReport struct {
	Agents []AgentReport `json:"agents,omitempty"`
	// Taints are those that keelson holds on the Node and its CustomNodeResource.
	Taints []string `json:"taints,omitempty"`
}

// AgentReport is one agent on one node.
type AgentReport struct {
	Name string `json:"name"`
	// Health is Healthy, Starting, Unhealthy or Recovering.
	Health string    `json:"health"`
	Since  time.Time `json:"since,omitzero"`
	// Next is what happens next, at At unless that is zero.
	Next string    `json:"next,omitempty"`
	At   time.Time `json:"at,omitzero"`
}

const healthUnhealthy = "Unhealthy"

// Upcoming words Next and At.
func (a AgentReport) Upcoming() string {
	switch wait := time.Until(a.At); {
	case wait > 0:
		return a.Next + " in " + duration.HumanDuration(wait)
	case !a.At.IsZero():
		return a.Next + " is due"
	default:
		return a.Next
	}
}

// Survey runs the controller's own decision on the cluster, and changes nothing.
// all must be every node, since the brakes count them.
func Survey(ctx context.Context, cfg settings.Lifecycle, from client.Reader, all []corev1.Node, now time.Time) (map[string]NodeReport, error) {
	agents, err := newAgents(cfg, NewHandlers())
	if err != nil {
		agents = nil
	}
	observed, observeErr := observe(ctx, from, agents, all, nil)
	cnrs := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: katalyst.SchemeGroupVersion.String(), Kind: "CustomNodeResourceList"}}
	if listErr := from.List(ctx, cnrs); !meta.IsNoMatchError(listErr) {
		err = errors.Join(err, listErr)
	}
	if err = errors.Join(err, observeErr); err != nil {
		return nil, err
	}
	onCNR := map[string][]string{}
	for i := range cnrs.Items {
		onCNR[cnrs.Items[i].Name] = readList(&cnrs.Items[i].ObjectMeta, ownedAnnotation)
	}
	p, reports := decide(cfg, agents, observed, plan{}, now), map[string]NodeReport{}
	for _, v := range p.verdicts {
		report := NodeReport{Taints: append(readList(&v.node.ObjectMeta, ownedAnnotation), onCNR[v.node.Name]...)}
		for _, a := range agents {
			if _, inScope := v.sightings[a]; inScope {
				report.Agents = append(report.Agents, p.describe(v, a, cfg.DryRun))
			}
		}
		reports[v.node.Name] = report
	}
	return reports, nil
}

func (p *plan) describe(v verdict, a *agent, dryRun bool) AgentReport {
	r := v.records[a.Name]
	report := AgentReport{Name: a.Name, Health: healthUnhealthy, Since: r.UnhealthySince}
	switch {
	case !r.unhealthy() && v.works(a):
		report.Health = "Healthy"
	case !r.unhealthy():
		report.Health, report.Since = "Starting", v.node.CreationTimestamp.Time
		report.Next, report.At = "grace ends", report.Since.Add(a.StartupGrace.Duration)
	case !r.failing():
		report.Health, report.Since = "Recovering", r.ReadySince
		report.Next, report.At = "recovery", r.ReadySince.Add(a.RecoverAfter.Duration)
	case dryRun:
		report.Since, report.Next = time.Time{}, "nothing: dry run"
	case r.Halted:
		report.Next = fmt.Sprint("halted: ", p.haltOf(v, a))
	case v.sightings[a].shutOut:
		report.Next = "nothing: the taint would keep out the agent's own pod"
	case !r.Tainted:
		report.Next, report.At = "taint", r.UnhealthySince.Add(a.TaintAfter.Duration)
	case a.EvictAfter != nil && v.sightings[a].down:
		if report.Next, report.At = "eviction", r.DownSince.Add(a.EvictAfter.Duration); p.coolUntil.After(report.At) {
			report.At = p.coolUntil
		}
	}
	return report
}
