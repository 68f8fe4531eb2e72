package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/drain"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/rollout"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// blockedStatus keeps the phase and the keys, from which an adoption resumes.
func blockedStatus(rss *v1alpha1.RemoteShuffleService, p *problem) v1alpha1.RemoteShuffleServiceStatus {
	status := *rss.Status.DeepCopy()
	status.Phase = cmp.Or(status.Phase, v1alpha1.Pending)
	meta.SetStatusCondition(&status.Conditions, condition(v1alpha1.ConditionReady, p, rss.Generation))
	return status
}

// statusOf takes the error of applyWorkloads, and the result of explainUnreadyPods.
func statusOf(o *observation, p *plan, applyErr error, podCause string) v1alpha1.RemoteShuffleServiceStatus {
	status := v1alpha1.RemoteShuffleServiceStatus{
		ObservedGeneration: o.rss.Generation,
		Conditions:         slices.Clone(o.rss.Status.Conditions),
		Drains:             p.drains,
		BusyServers:        o.busyServers,
		Selector:           labels.Set(server.GenerateSelector(o.rss)).String(),
	}
	countPods(&status, o, p)

	notReady := readyProblem(&status, o, p, applyErr, podCause)
	notSynced := syncProblem(o, p)
	generation := o.rss.Generation
	meta.SetStatusCondition(&status.Conditions, condition(v1alpha1.ConditionReady, notReady, generation))
	meta.SetStatusCondition(&status.Conditions, condition(v1alpha1.ConditionSynced, notSynced, generation))
	meta.SetStatusCondition(&status.Conditions, condition(v1alpha1.ConditionExclusion, exclusionProblem(o), generation))
	if first := cmp.Or(notReady, notSynced); first != nil {
		status.Reason = first.shortMessage()
	}

	previous := o.rss.Status.Phase
	switch {
	case o.Teardown:
		status.Phase = v1alpha1.Terminating
	case previous == v1alpha1.Upgrading && o.statefulSet != nil && !rollout.Managed(o.statefulSet):
		// Until the adoption is stored, these are the only record of the upgrade that Uniffle's operator began.
		status.Phase = previous
		status.DeletedKeys = o.rss.Status.DeletedKeys
	case p.servers != nil && p.servers.Upgrade != nil:
		status.Phase = v1alpha1.Upgrading
	case notReady == nil || previous == v1alpha1.Running || previous == v1alpha1.Upgrading:
		status.Phase = v1alpha1.Running
	default:
		status.Phase = v1alpha1.Pending
	}
	return status
}

func countPods(status *v1alpha1.RemoteShuffleServiceStatus, o *observation, p *plan) {
	for _, d := range o.deployments {
		if d != nil && d.Status.ReadyReplicas > 0 {
			status.ReadyCoordinators++
		}
	}
	for _, s := range o.Servers {
		status.Replicas++
		if s.Ready() {
			status.ReadyServers++
		}
		if s.Registration.TakesWork && !s.Registration.Assumed {
			status.WorkingServers++
		}
	}
	servers := o.ServersByUID()
	for _, d := range p.drains.Admitted() {
		status.DrainingServers++
		status.TargetKeys = append(status.TargetKeys, targetKey(servers[d.UID]))
	}
	slices.Sort(status.TargetKeys)
}

// targetKey names a server in status.targetKeys, in the format of Uniffle's operator.
func targetKey(s observed.Server) string {
	return fmt.Sprintf("%s/%s/%s:%s", s.Revision(), s.Name, s.Status.PodIP, s.Annotations[server.RPCPortAnnotation])
}

// writeStatus stores the status if it has changed, and then sets it in rss.
func (r *reconciler) writeStatus(ctx context.Context, rss *v1alpha1.RemoteShuffleService, status v1alpha1.RemoteShuffleServiceStatus) error {
	before := rss.Status
	defer r.metrics.observe(rss)
	if equality.Semantic.DeepEqual(before, status) {
		return nil
	}
	// The patch has no optimistic lock. Only keelson writes the status, and an edit of the spec must not keep a
	// drain's step back from being stored.
	patch, err := json.Marshal([]jsonpatch.Operation{
		jsonpatch.NewOperation("test", "/metadata/uid", rss.UID),
		jsonpatch.NewOperation("add", "/status", status),
	})
	if err != nil {
		return err
	}
	if err := r.client.Status().Patch(ctx, rss.DeepCopy(), client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return fmt.Errorf("write status: %w", err)
	}
	rss.Status = status
	r.recordEvents(rss, before)
	if status.Phase == v1alpha1.Terminating && before.Phase != v1alpha1.Terminating {
		r.actions.Record(rss, "StartTeardown", "it is being deleted")
	}
	return nil
}

// recordEvents marks each change of the status with an Event.
func (r *reconciler) recordEvents(rss *v1alpha1.RemoteShuffleService, before v1alpha1.RemoteShuffleServiceStatus) {
	if phase := rss.Status.Phase; phase != before.Phase {
		r.events.Eventf(rss, nil, corev1.EventTypeNormal, string(phase), "Reconcile", "The phase is %s", phase)
	}
	for _, current := range rss.Status.Conditions {
		old := meta.FindStatusCondition(before.Conditions, current.Type)
		changed := old == nil || old.Reason != current.Reason
		if changed && current.Status == metav1.ConditionFalse && needsWarning(current.Reason) {
			r.events.Eventf(rss, nil, corev1.EventTypeWarning, current.Reason, "Reconcile", "%s", current.Message)
		}
	}
	drainsBefore := drain.List(before.Drains).ByUID()
	for _, d := range rss.Status.Drains {
		if drainsBefore[d.UID].Step == d.Step {
			continue
		}
		pod := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: rss.Namespace, Name: d.Pod, UID: d.UID}
		r.events.Eventf(rss, pod, corev1.EventTypeNormal, "Drain"+string(d.Step), "Drain", "%s (%s): %s", d.Pod, d.Cause, d.Message)
	}
}

// needsWarning reports whether a false condition with that reason gets a Warning Event.
func needsWarning(reason string) bool {
	switch reason {
	case v1alpha1.ReasonPodsNotReady, v1alpha1.ReasonServersNotRegistered, v1alpha1.ReasonUpgrading,
		v1alpha1.ReasonScalingDown, v1alpha1.ReasonTerminating, v1alpha1.ReasonNotApplied:
		// These are part of every start, upgrade or deletion.
		return false
	case reasonUndecodable:
		// The platform sends this Event for every kind.
		return false
	default:
		return true
	}
}
