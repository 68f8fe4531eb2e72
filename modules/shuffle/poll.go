package shuffle

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
)

// parallelPolls keeps a pass short when many pods hang.
const parallelPolls = 128

// pollCoordinators asks every coordinator that may be assigning servers, which includes one that is terminating.
func (r *reconciler) pollCoordinators(ctx context.Context, o *observation) {
	for _, pod := range o.coordinatorPods {
		status, known := podutil.GetContainerStatus(pod.Status.ContainerStatuses, coordinator.Container)
		notRunning := known && status.State.Running == nil
		if pod.Status.PodIP != "" && !notRunning {
			o.coordinators = append(o.coordinators, coordinatorState{Pod: pod, err: errNotAsked})
		}
	}
	workqueue.ParallelizeUntil(ctx, parallelPolls, len(o.coordinators), func(i int) {
		c := &o.coordinators[i]
		c.view, c.err = r.uniffle.View(ctx, address(c.Pod, envOf(c.Pod, coordinator.HTTPPortEnv)))
	})
	for i := range o.members {
		o.members[i].registration = o.coordinators.registrationOf(o.members[i], o.file, r.clock.Now())
	}
}

// pollServers asks all servers, since a drain depends on the others too. It must follow
// pollCoordinators: only a load that is read after an exclusion is confirmed says anything.
func (r *reconciler) pollServers(ctx context.Context, o *observation) {
	o.polledFrom = r.clock.Now()
	workqueue.ParallelizeUntil(ctx, parallelPolls, len(o.members), func(i int) {
		o.members[i].poll(ctx, r.uniffle)
	})
	o.polledUntil = r.clock.Now()
}

func envOf(pod *corev1.Pod, name string) string {
	for _, container := range pod.Spec.Containers {
		if i := slices.IndexFunc(container.Env, func(e corev1.EnvVar) bool { return e.Name == name }); i >= 0 {
			return container.Env[i].Value
		}
	}
	return ""
}
