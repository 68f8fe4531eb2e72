package shuffle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
)

const (
	// recentWarning is how long a Warning Event is taken to explain a pod. A controller that cannot create one backs off for about as long.
	recentWarning = 20 * time.Minute
	// warningsPeriod spaces out the lists of Events, which the API server reads from etcd.
	warningsPeriod = 5 * time.Second
)

// vacancy is a place for a pod that no Ready pod fills.
type vacancy struct {
	name string
	pod  *corev1.Pod // nil if there is none
	// concerns tells the objects whose Events are about this place.
	concerns func(name string) bool
}

func vacancies(rss *v1alpha1.RemoteShuffleService, o *observation, p *plan) []vacancy {
	var all []vacancy
	for i, deployment := range o.deployments {
		if deployment != nil && deployment.Status.ReadyReplicas > 0 {
			continue
		}
		name := coordinator.GenerateNameByIndex(rss, i)
		v := vacancy{name: name, concerns: func(object string) bool { return strings.HasPrefix(object, name+"-") }}
		for _, pod := range o.coordinatorPods {
			if coordinator.DeploymentOf(pod) == name && pod.DeletionTimestamp == nil {
				v.name, v.pod = pod.Name, pod
			}
		}
		all = append(all, v)
	}
	if p.rollout == nil {
		return all
	}
	pods := map[string]*corev1.Pod{}
	for _, m := range o.members {
		pods[m.Name] = m.Pod
	}
	for ordinal := range p.rollout.Replicas {
		name := p.rollout.podName(ordinal)
		if pod := pods[name]; pod == nil || !(member{Pod: pod}).ready() {
			all = append(all, vacancy{name: name, pod: pod, concerns: func(object string) bool { return object == name || object == p.rollout.set.Name }})
		}
	}
	return all
}

// whyNotReady names a pod that is not Ready, and the cause, as a sentence to append. It prefers a pod with a fault to one that is starting.
func (r *reconciler) whyNotReady(ctx context.Context, rss *v1alpha1.RemoteShuffleService, o *observation, p *plan, mem *memory) string {
	all := vacancies(rss, o, p)
	if len(all) == 0 || p.rollout == nil {
		mem.warnings = nil
		return ""
	}
	for _, v := range all {
		if fault := faultOf(v.pod); fault != "" {
			return fmt.Sprintf(". Pod %s: %s", v.name, fault)
		}
	}

	// A StatefulSet deletes a rejected pod at once, and a refused one never exists. Only an Event is left of either.
	if slices.ContainsFunc(all, vacancy.neverStarted) && r.clock.Since(mem.warningsListed) > warningsPeriod {
		mem.warnings, mem.warningsListed = r.listWarnings(ctx, rss), r.clock.Now()
	}
	for _, v := range all {
		for _, event := range mem.warnings {
			if v.neverStarted() && v.concerns(event.InvolvedObject.Name) && r.clock.Since(event.LastTimestamp.Time) < recentWarning {
				return fmt.Sprintf(". Pod %s has not started, and the latest warning is %s: %s", v.name, event.Reason, event.Message)
			}
		}
	}
	switch v := all[0]; {
	case v.pod == nil:
		return fmt.Sprintf(". Pod %s does not exist yet", v.name)
	case v.pod.DeletionTimestamp != nil:
		return fmt.Sprintf(". Pod %s is terminating", v.name)
	case v.neverStarted():
		return fmt.Sprintf(". Pod %s is starting", v.name)
	default:
		return fmt.Sprintf(". Pod %s runs, but has not passed its readiness probe", v.name)
	}
}

// listWarnings returns the Warning Events about Uniffle's objects in the namespace, newest first.
func (r *reconciler) listWarnings(ctx context.Context, rss *v1alpha1.RemoteShuffleService) []corev1.Event {
	var all corev1.EventList
	// Without them, the message only says less.
	_ = r.live.List(ctx, &all, client.InNamespace(rss.Namespace), client.MatchingFields{"type": corev1.EventTypeWarning})
	var ours []corev1.Event
	for _, event := range all.Items {
		if strings.HasPrefix(event.InvolvedObject.Name, "rss-") {
			ours = append(ours, event)
		}
	}
	slices.SortFunc(ours, func(a, b corev1.Event) int { return b.LastTimestamp.Compare(a.LastTimestamp.Time) })
	return ours
}

func (v vacancy) neverStarted() bool { return v.pod == nil || v.pod.Status.Phase == corev1.PodPending }

// faultOf is what the pod's own status says is wrong, if anything.
func faultOf(pod *corev1.Pod) string {
	if pod == nil {
		return ""
	}
	if _, scheduled := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled); scheduled != nil && scheduled.Status == corev1.ConditionFalse {
		return scheduled.Reason + ": " + scheduled.Message
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := status.State.Waiting
		if waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing" {
			return strings.TrimSuffix(fmt.Sprintf("container %s is in %s: %s", status.Name, waiting.Reason, waiting.Message), ": ")
		}
	}
	return ""
}
