package controller

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/drain"
	"github.com/keelson-io/keelson/modules/shuffle/rollout"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// logDrainChanges logs the drains that have left the queue or were given up. Call it once the new list is stored.
func (r *reconciler) logDrainChanges(o *observation, before, after drain.List) {
	admittedBefore, admittedAfter := before.Admitted().ByUID(), after.Admitted().ByUID()
	allAfter := after.ByUID()
	for _, s := range o.Servers {
		old, wasAdmitted := admittedBefore[s.UID]
		current, isAdmitted := admittedAfter[s.UID]
		switch {
		case isAdmitted && !wasAdmitted && s.DeletionTimestamp == nil:
			r.actions.Record(s.Pod, "StartDrain", describeCause(current.Cause), "cause", current.Cause)
		case wasAdmitted && !isAdmitted:
			reason := "its cause has gone away"
			if queued, found := allAfter[s.UID]; found {
				reason = queued.Message
			}
			r.actions.Record(s.Pod, "CancelDrain", reason, "cause", old.Cause)
		}
	}
}

func describeCause(cause v1alpha1.DrainCause) string {
	switch cause {
	case v1alpha1.CauseTeardown:
		return "its RemoteShuffleService is being deleted"
	case v1alpha1.CauseScaleDown:
		return "the number of servers was lowered"
	case v1alpha1.CauseRequested:
		return "someone tried to delete or evict it"
	case v1alpha1.CauseUpgrade:
		return "an upgrade covers it"
	case v1alpha1.CausePreempted:
		return "a scheduler is preempting it"
	default:
		return "its node is cordoned, tainted or drifted"
	}
}

// logForcedRemoval handles a pod's deletion event. A forced deletion passes neither the webhook nor the reconciler,
// and the pod may be gone before the next pass, so this is the only place that is sure to see it.
func (r *reconciler) logForcedRemoval(pod client.Object) {
	if pod.GetLabels()[server.Label] == "true" && pod.GetAnnotations()[server.ForceAnnotation] == "true" {
		r.actions.Record(pod, "GiveUpData", "it was removed while marked "+server.ForceAnnotation+"; any data on it is lost")
	}
}

// change is one line of the action log.
type change struct{ action, reason string }

// logStatefulSetWrite takes the object from before the write, which may be nil, and the object that the write returned.
func (r *reconciler) logStatefulSetWrite(before, after *appsv1.StatefulSet) {
	if before == nil {
		r.actions.Record(after, "Create", "the spec calls for servers", "replicas", *after.Spec.Replicas)
		return
	}
	was, _ := rollout.AppliedOf(before)
	is, _ := rollout.AppliedOf(after)
	var changes []change
	switch {
	case is.Upgrade != nil && (is.Template != was.Template || !equality.Semantic.DeepEqual(is.Upgrade, was.Upgrade)):
		changes = append(changes, change{action: "StartRollout", reason: "the spec asks for a " + string(is.Upgrade.Type)})
	case is.Upgrade == nil && was.Upgrade != nil:
		changes = append(changes, change{action: "FinishRollout", reason: "every server that the upgrade covers is replaced"})
	}
	changes = append(changes, scaleChange(*before.Spec.Replicas, *after.Spec.Replicas)...)
	r.logUpdate(before, after, changes)
}

// logDeploymentWrite is logStatefulSetWrite for a coordinator.
func (r *reconciler) logDeploymentWrite(before, after *appsv1.Deployment) {
	if before == nil {
		r.actions.Record(after, "Create", "the spec calls for this coordinator")
		return
	}
	was, _ := rollout.AppliedOf(before)
	is, _ := rollout.AppliedOf(after)
	var changes []change
	switch {
	case rollout.HasAdoptedTemplate(before) && !is.Adopted:
		changes = append(changes, change{action: "StartRollout", reason: "it ran the template of Uniffle's operator"})
	case !is.Adopted && is.Template != was.Template:
		changes = append(changes, change{action: "StartRollout", reason: "the spec or the ConfigMap has changed"})
	}
	changes = append(changes, scaleChange(*before.Spec.Replicas, *after.Spec.Replicas)...)
	r.logUpdate(before, after, changes)
}

func scaleChange(from, to int32) []change {
	if from == to {
		return nil
	}
	return []change{{action: "Scale", reason: fmt.Sprintf("from %d to %d replicas, to follow the spec", from, to)}}
}

// logUpdate logs each change of one write. It logs nothing if the write was skipped or changed nothing.
func (r *reconciler) logUpdate(before, after client.Object, changes []change) {
	if after.GetResourceVersion() == before.GetResourceVersion() {
		return
	}
	switch {
	case !rollout.Managed(before):
		r.actions.Record(after, "Adopt", "Uniffle's operator left it")
	case len(changes) == 0:
		r.actions.Record(after, "Update", "to match its RemoteShuffleService")
	}
	for _, c := range changes {
		r.actions.Record(after, c.action, c.reason)
	}
}
