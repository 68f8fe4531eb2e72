package shuffle

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// gather asks Uniffle, but only about drains that are under way.
func (r *reconciler) gather(ctx context.Context, o *observation, drains []v1alpha1.Drain) evidence {
	e := evidence{asked: r.clock.Now(), excluded: o.excluded, settings: o.settings(), apps: map[types.UID]appCount{}}
	var mu sync.Mutex
	var questions []func()
	for _, d := range drains {
		if m := o.member(d.UID); d.Step != v1alpha1.StepQueued && m.stopped() == "" {
			questions = append(questions, func() {
				apps, err := r.uniffle.Apps(ctx, address(m.Pod, m.Annotations[server.HTTPPortAnnotation]))
				mu.Lock()
				defer mu.Unlock()
				e.apps[m.UID] = appCount{apps, err}
			})
		}
	}
	running := slices.DeleteFunc(slices.Clone(o.coordinatorPods), func(pod *corev1.Pod) bool {
		status, known := podutil.GetContainerStatus(pod.Status.ContainerStatuses, coordinator.Container)
		return pod.Status.PodIP == "" || known && status.State.Running == nil
	})
	e.noCoordinators = o.teardown && len(running) == 0
	if len(questions) == 0 {
		running = nil
	}
	for _, pod := range running {
		questions = append(questions, func() {
			if view, err := r.uniffle.View(ctx, address(pod, envOf(pod, coordinator.HTTPPortEnv))); err == nil {
				mu.Lock()
				defer mu.Unlock()
				e.views = append(e.views, view)
			}
		})
	}
	workqueue.ParallelizeUntil(ctx, 16, len(questions), func(i int) { questions[i]() })
	e.answered = r.clock.Now()
	return e
}

func envOf(pod *corev1.Pod, name string) string {
	for _, container := range pod.Spec.Containers {
		if i := slices.IndexFunc(container.Env, func(e corev1.EnvVar) bool { return e.Name == name }); i >= 0 {
			return container.Env[i].Value
		}
	}
	return ""
}
