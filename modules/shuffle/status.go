package shuffle

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/platform/children"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// problem is why a condition is false.
type problem struct{ reason, message string }

func setCondition(rss *v1alpha1.RemoteShuffleService, s *v1alpha1.RemoteShuffleServiceStatus, kind string, p *problem) {
	condition := metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: kind, ObservedGeneration: rss.Generation}
	if p != nil {
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, p.reason, fmt.Sprintf("%.900s", p.message)
	}
	meta.SetStatusCondition(&s.Conditions, condition)
}

// blockedStatus keeps the phase and keys, from which a takeover resumes.
func blockedStatus(rss *v1alpha1.RemoteShuffleService, p *problem) v1alpha1.RemoteShuffleServiceStatus {
	s := *rss.Status.DeepCopy()
	s.Phase = cmp.Or(s.Phase, v1alpha1.Pending)
	setCondition(rss, &s, v1alpha1.ConditionReady, p)
	return s
}

func statusOf(rss *v1alpha1.RemoteShuffleService, o *observation, p *plan, applyErr error, podCause string) v1alpha1.RemoteShuffleServiceStatus {
	s := v1alpha1.RemoteShuffleServiceStatus{ObservedGeneration: rss.Generation, Conditions: slices.Clone(rss.Status.Conditions), Drains: p.drains}
	for _, d := range o.deployments {
		if d != nil && d.Status.ReadyReplicas > 0 {
			s.ReadyCoordinators++
		}
	}
	s.Selector = labels.Set(server.GenerateSelector(rss)).String()
	for _, m := range o.members {
		s.Replicas++
		if m.ready() {
			s.ReadyServers++
		}
		if m.registration.assigned && !m.registration.assumed {
			s.WorkingServers++
		}
	}
	for _, d := range p.active() {
		s.TargetKeys = append(s.TargetKeys, o.member(d.UID).key())
		s.DrainingServers++
	}
	slices.Sort(s.TargetKeys)

	unready, unsynced := readiness(s, o, p, applyErr, podCause), syncState(rss, p)
	setCondition(rss, &s, v1alpha1.ConditionReady, unready)
	setCondition(rss, &s, v1alpha1.ConditionSynced, unsynced)
	setCondition(rss, &s, v1alpha1.ConditionExclusion, exclusionState(rss, o))
	if why := cmp.Or(unready, unsynced); why != nil {
		s.Reason = fmt.Sprintf("%.900s", why.message)
	}
	switch was := rss.Status.Phase; {
	case p.teardown:
		s.Phase = v1alpha1.Terminating
	case was == v1alpha1.Upgrading && o.set != nil && o.set.Annotations[appliedAnnotation] == "":
		// Until the takeover is stored, these are the only record of the upgrade.
		s.Phase, s.DeletedKeys = was, rss.Status.DeletedKeys
	case p.rollout != nil && p.rollout.Upgrade != nil:
		s.Phase = v1alpha1.Upgrading
	case unready == nil || was == v1alpha1.Running || was == v1alpha1.Upgrading:
		s.Phase = v1alpha1.Running
	default:
		s.Phase = v1alpha1.Pending
	}
	return s
}

func readiness(s v1alpha1.RemoteShuffleServiceStatus, o *observation, p *plan, applyErr error, podCause string) *problem {
	taken, isTaken := errors.AsType[*children.NameTakenError](applyErr)
	switch {
	case p.teardown:
		return &problem{"Terminating", "Waiting for jobs to end, and for every server to drain"}
	case o.problem != nil:
		return o.problem
	case isTaken:
		return &problem{"NameTaken", taken.Error()}
	case applyErr != nil && !apierrors.IsConflict(applyErr) && !apierrors.IsAlreadyExists(applyErr):
		return &problem{"ApplyFailed", applyErr.Error()}
	case int(s.ReadyCoordinators) < len(o.deployments) || s.ReadyServers < p.rollout.Replicas:
		return &problem{"PodsNotReady", fmt.Sprintf("%d of %d coordinators and %d of %d servers are Ready%s",
			s.ReadyCoordinators, len(o.deployments), s.ReadyServers, p.rollout.Replicas, podCause)}
	default:
		return registrationState(o)
	}
}

// registrationState looks past open ports: a job gets a server only from a coordinator that knows it.
func registrationState(o *observation) *problem {
	if tooOld := versionState(o); tooOld != nil {
		return tooOld
	}
	for _, c := range o.coordinators {
		if c.DeletionTimestamp != nil {
			continue
		}
		if c.err != nil {
			return &problem{"CoordinatorUnreachable", fmt.Sprintf("Coordinator %s does not answer on its HTTP port (%v). No drain can end until it does", c.Name, c.err)}
		}
		for _, m := range o.members {
			if !m.ready() || !m.dials(c) {
				continue
			}
			nodes := c.heardFrom(m)
			if len(nodes) == 0 {
				return &problem{"ServersNotRegistered", fmt.Sprintf("Server %s has not registered with coordinator %s, which listens on port %s. The server dials %s",
					m.Name, c.Name, envOf(c.Pod, coordinator.RPCPortEnv), envOf(m.Pod, server.QuorumEnv))}
			}
			if !c.listsAsActive(m) {
				return &problem{"ServersNotActive", fmt.Sprintf("Server %s takes no work: coordinator %s lists it as %.20q", m.Name, c.Name, nodes[0].Status)}
			}
		}
	}
	return nil
}

func versionState(o *observation) *problem {
	for _, c := range o.coordinators {
		if errors.Is(c.err, uniffle.ErrTooOld) {
			return &problem{"UniffleTooOld", fmt.Sprintf("Coordinator %s cannot confirm an exclusion, so no drain can end. Set spec.coordinator.image to Uniffle %s or later",
				c.Name, uniffle.LeastVersion)}
		}
	}
	return nil
}

func syncState(rss *v1alpha1.RemoteShuffleService, p *plan) *problem {
	r := p.rollout
	if r == nil {
		return &problem{"NotApplied", "The spec is not being applied"}
	}
	switch strangers := r.strangers(rss.Spec.ShuffleServer.UpgradeStrategy); {
	case r.Upgrade != nil:
		return &problem{"Upgrading", fmt.Sprintf("%s: %d server(s) to replace, %d starting", r.Upgrade.Type, p.left, p.replacing)}
	case r.pending:
		return &problem{"AwaitingSync", "Servers have changes pending; set spec.shuffleServer.sync to true to apply them"}
	case *r.set.Spec.Replicas > r.Replicas:
		return &problem{"ScalingDown", fmt.Sprintf("Draining from %d servers to %d", *r.set.Spec.Replicas, r.Replicas)}
	case len(strangers) > 0:
		return &problem{"UnknownServers", "specificNames that are not servers of this service are skipped: " + strings.Join(strangers, ", ")}
	default:
		return nil
	}
}

func exclusionState(rss *v1alpha1.RemoteShuffleService, o *observation) *problem {
	const cause = "Adopted coordinators read the wrong exclusion file. "
	switch {
	case !slices.ContainsFunc(o.deployments, adopted):
		return versionState(o)
	case ptr.Deref(rss.Spec.Coordinator.Sync, true):
		return &problem{"CoordinatorsAdopted", cause + "They restart, one at a time, before the first drain"}
	default:
		return &problem{"CoordinatorsAwaitSync", cause + "No drain can end until spec.coordinator.sync is true"}
	}
}
