package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/rollout"
)

const (
	// warningMaxAge is how long a Warning Event is taken to explain a pod. A controller that cannot create a pod
	// backs off for about as long.
	warningMaxAge = 20 * time.Minute
	// warningsListInterval spaces out the lists of Events, which the API server reads from etcd.
	warningsListInterval = 5 * time.Second
)

// unreadyPod is a pod that the spec calls for, and that is missing or not Ready.
type unreadyPod struct {
	name string
	// pod is nil if it does not exist.
	pod *corev1.Pod
	// relatesTo reports whether the Events of the named object can explain this pod.
	relatesTo func(object string) bool
}

func (u unreadyPod) neverStarted() bool {
	return u.pod == nil || u.pod.Status.Phase == corev1.PodPending
}

func unreadyCoordinators(o *observation) []unreadyPod {
	var all []unreadyPod
	for i, deployment := range o.deployments {
		if deployment != nil && deployment.Status.ReadyReplicas > 0 {
			continue
		}
		name := coordinator.GenerateNameByIndex(o.rss, i)
		u := unreadyPod{name: name, relatesTo: func(object string) bool { return strings.HasPrefix(object, name+"-") }}
		for _, pod := range o.coordinatorPods {
			if coordinator.DeploymentOf(pod) == name && pod.DeletionTimestamp == nil {
				u.name = pod.Name
				u.pod = pod
			}
		}
		all = append(all, u)
	}
	return all
}

func unreadyServers(o *observation, planned *rollout.Servers) []unreadyPod {
	byName := map[string]observed.Server{}
	for _, s := range o.Servers {
		byName[s.Name] = s
	}
	var all []unreadyPod
	for ordinal := range planned.Replicas {
		name := planned.PodName(ordinal)
		s, exists := byName[name]
		if exists && s.Ready() {
			continue
		}
		relatesTo := func(object string) bool { return object == name || object == planned.StatefulSet.Name }
		all = append(all, unreadyPod{name: name, pod: s.Pod, relatesTo: relatesTo})
	}
	return all
}

// explainUnreadyPods returns a sentence to append to a message, which names a pod that is not Ready and the cause.
// It prefers a pod that has failed to one that is starting.
func (r *reconciler) explainUnreadyPods(ctx context.Context, o *observation, p *plan, mem *memory) string {
	var all []unreadyPod
	if p.servers != nil {
		all = slices.Concat(unreadyCoordinators(o), unreadyServers(o, p.servers))
	}
	if len(all) == 0 {
		mem.warnings = nil
		return ""
	}
	for _, u := range all {
		if failure, failed := failureInStatus(u.pod); failed {
			return fmt.Sprintf(". Pod %s: %s", u.name, failure)
		}
	}

	// A StatefulSet deletes a pod that the kubelet rejects, and a pod that admission refuses never exists.
	// Only an Event is left of either.
	if slices.ContainsFunc(all, unreadyPod.neverStarted) && r.clock.Since(mem.warningsListed) > warningsListInterval {
		mem.warnings = r.listWarnings(ctx, o.rss.Namespace)
		mem.warningsListed = r.clock.Now()
	}
	for _, u := range all {
		for _, warning := range mem.warnings {
			recent := r.clock.Since(warning.LastTimestamp.Time) < warningMaxAge
			if recent && u.neverStarted() && u.relatesTo(warning.InvolvedObject.Name) {
				return fmt.Sprintf(". Pod %s has not started, and the latest warning is %s: %s", u.name, warning.Reason, warning.Message)
			}
		}
	}

	first := all[0]
	switch {
	case first.pod == nil:
		return fmt.Sprintf(". Pod %s does not exist yet", first.name)
	case first.pod.DeletionTimestamp != nil:
		return fmt.Sprintf(". Pod %s is terminating", first.name)
	case first.neverStarted():
		return fmt.Sprintf(". Pod %s is starting", first.name)
	default:
		return fmt.Sprintf(". Pod %s runs, but has not passed its readiness probe", first.name)
	}
}

// listWarnings returns the Warning Events about Uniffle's objects in a namespace, newest first.
func (r *reconciler) listWarnings(ctx context.Context, namespace string) []corev1.Event {
	var all corev1.EventList
	// If the list fails, the message only says less.
	_ = r.live.List(ctx, &all, client.InNamespace(namespace), client.MatchingFields{"type": corev1.EventTypeWarning})
	var warnings []corev1.Event
	for _, warning := range all.Items {
		if strings.HasPrefix(warning.InvolvedObject.Name, "rss-") {
			warnings = append(warnings, warning)
		}
	}
	slices.SortFunc(warnings, func(a, b corev1.Event) int { return b.LastTimestamp.Compare(a.LastTimestamp.Time) })
	return warnings
}

// failureInStatus returns what the pod's own status says is wrong. pod may be nil.
func failureInStatus(pod *corev1.Pod) (failure string, failed bool) {
	if pod == nil {
		return "", false
	}
	_, scheduled := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled)
	if scheduled != nil && scheduled.Status == corev1.ConditionFalse {
		return scheduled.Reason + ": " + scheduled.Message, true
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := status.State.Waiting
		if waiting == nil || waiting.Reason == "ContainerCreating" || waiting.Reason == "PodInitializing" {
			continue
		}
		failure = fmt.Sprintf("container %s is in %s: %s", status.Name, waiting.Reason, waiting.Message)
		return strings.TrimSuffix(failure, ": "), true
	}
	return "", false
}
