package controller

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/modules/platform/children"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/rollout"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

const reasonUndecodable = "Undecodable"

// problem is why a condition is false. A nil problem makes the condition true.
type problem struct{ reason, message string }

func problemf(reason, format string, args ...any) *problem {
	return &problem{reason: reason, message: fmt.Sprintf(format, args...)}
}

func nameTakenProblem(err *children.NameTakenError) *problem { return problemf("NameTaken", "%v", err) }

// shortMessage fits into an Event.
func (p *problem) shortMessage() string { return fmt.Sprintf("%.900s", p.message) }

func condition(conditionType string, p *problem, generation int64) metav1.Condition {
	c := metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: conditionType, ObservedGeneration: generation}
	if p != nil {
		c.Status = metav1.ConditionFalse
		c.Reason = p.reason
		c.Message = p.shortMessage()
	}
	return c
}

// readyProblem is for the condition Ready.
func readyProblem(counts *v1alpha1.RemoteShuffleServiceStatus, o *observation, p *plan, applyErr error, podCause string) *problem {
	taken, nameTaken := errors.AsType[*children.NameTakenError](applyErr)
	switch {
	case o.Teardown:
		return problemf(v1alpha1.ReasonTerminating, "Waiting for jobs to end, and for every server to drain")
	case o.specProblem != nil:
		return o.specProblem
	case nameTaken:
		return nameTakenProblem(taken)
	case applyErr != nil && !isStaleWrite(applyErr):
		return problemf("ApplyFailed", "%v", applyErr)
	case int(counts.ReadyCoordinators) < len(o.deployments) || counts.ReadyServers < p.servers.Replicas:
		return problemf(v1alpha1.ReasonPodsNotReady, "%d of %d coordinators and %d of %d servers are Ready%s",
			counts.ReadyCoordinators, len(o.deployments), counts.ReadyServers, p.servers.Replicas, podCause)
	default:
		return cmp.Or(versionProblem(o), registrationProblem(o))
	}
}

// registrationProblem looks beyond the pods' readiness. A job gets a server only from a coordinator that knows it.
func registrationProblem(o *observation) *problem {
	for _, c := range o.Coordinators {
		if c.DeletionTimestamp != nil {
			continue
		}
		if c.PollErr != nil {
			return problemf(v1alpha1.ReasonCoordinatorUnreachable,
				"Coordinator %s does not answer on its HTTP port (%v). No drain can end until it does", c.Name, c.PollErr)
		}
		for _, s := range o.Servers {
			if !s.Ready() || !c.InQuorumOf(s) {
				continue
			}
			entries := c.CurrentEntriesFor(s)
			if len(entries) == 0 {
				return problemf(v1alpha1.ReasonServersNotRegistered,
					"Server %s has not registered with coordinator %s, which listens on port %s. The server dials %s",
					s.Name, c.Name, c.RPCPort(), s.Quorum())
			}
			if !c.ListsAsActive(s) {
				return problemf("ServersNotActive",
					"Server %s takes no work: coordinator %s lists it as %.20q", s.Name, c.Name, entries[0].Status)
			}
		}
	}
	return nil
}

func versionProblem(o *observation) *problem {
	for _, c := range o.Coordinators {
		if errors.Is(c.PollErr, uniffle.ErrTooOld) {
			return problemf("UniffleTooOld",
				"Coordinator %s cannot confirm an exclusion, so no drain can end. Set spec.coordinator.image to Uniffle %s or later",
				c.Name, uniffle.LeastVersion)
		}
	}
	return nil
}

// syncProblem is for the condition ServersSynced.
func syncProblem(o *observation, p *plan) *problem {
	if p.servers == nil || o.undecodable {
		return problemf(v1alpha1.ReasonNotApplied, "The spec is not being applied")
	}
	replicas := *p.servers.StatefulSet.Spec.Replicas
	unknown := p.servers.UnknownNames(o.rss.Spec.ShuffleServer.UpgradeStrategy)
	switch {
	case p.servers.Upgrade != nil:
		return problemf(v1alpha1.ReasonUpgrading, "%s: %d server(s) to replace, %d starting",
			p.servers.Upgrade.Type, p.progress.Outdated, p.progress.Starting)
	case p.servers.AwaitingSync:
		return problemf("AwaitingSync", "Servers have changes pending; set spec.shuffleServer.sync to true to apply them")
	case replicas > p.servers.Replicas:
		return problemf(v1alpha1.ReasonScalingDown, "Draining from %d servers to %d", replicas, p.servers.Replicas)
	case len(unknown) > 0:
		return problemf("UnknownServers",
			"specificNames that are not servers of this service are skipped: %s", strings.Join(unknown, ", "))
	default:
		return nil
	}
}

// exclusionProblem is for the condition ExclusionEffective.
func exclusionProblem(o *observation) *problem {
	const cause = "Adopted coordinators read the wrong exclusion file. "
	switch {
	case !slices.ContainsFunc(o.deployments, rollout.HasAdoptedTemplate):
		return versionProblem(o)
	case o.undecodable:
		return problemf("CoordinatorsAdopted", cause+"No drain can end until the field that cannot be decoded is corrected")
	case coordinatorsSynced(o.rss):
		return problemf("CoordinatorsAdopted", cause+"They restart, one at a time, before the first drain")
	default:
		return problemf("CoordinatorsAwaitSync", cause+"No drain can end until spec.coordinator.sync is true")
	}
}
