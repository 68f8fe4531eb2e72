package bench

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

const (
	// burst is how many pods of a load arrive at once, on a fleet that has room for them.
	burst = 2000
	// apps is how many apps send pods at the same time, in the loads that have many.
	apps = 40
)

// load is one kind of burst.
type load struct {
	name string
	pod  func(r *rand.Rand, name string) *corev1.Pod
}

func loads() []load {
	return []load{
		{name: "identical", pod: func(_ *rand.Rand, name string) *corev1.Pod { return shapes.Pod(name, "1") }},
		{name: "workers", pod: sparkOrRayWorker},
		{name: "mixed", pod: podOfSomeApp},
		{name: "burstable", pod: func(r *rand.Rand, name string) *corev1.Pod {
			app := r.IntN(apps)
			return shapes.Burstable(shapes.Pod(name, fmt.Sprintf("%dm memory=%dMi", 100+10*app, 128+32*app)))
		}},
		{name: "unlike", pod: randomPod},
	}
}

func (l load) pods(count int) (pods []*corev1.Pod) {
	r := rand.New(rand.NewPCG(1, 1))
	for i := range count {
		pods = append(pods, l.pod(r, fmt.Sprint(l.name, "-", i)))
	}
	return pods
}

func randomPod(r *rand.Rand, name string) *corev1.Pod {
	return shapes.Random(r, name, shapes.Limits{CPUs: 2, MemoryGi: 6})
}

// podOfSomeApp gives each app a random shape, which all of its pods have.
func podOfSomeApp(r *rand.Rand, name string) *corev1.Pod {
	app := r.Uint64N(apps)
	pod := randomPod(rand.New(rand.NewPCG(app, 2)), name)
	pod.Labels = map[string]string{"app": fmt.Sprint("app-", app)}
	return pod
}

// sparkOrRayWorker is of one of five Spark jobs and three Ray clusters. One of those clusters uses GPUs.
func sparkOrRayWorker(r *rand.Rand, name string) *corev1.Pod {
	job := r.IntN(8)
	resources := fmt.Sprintf("%d memory=%dGi", 1+job%2, 1+job)
	switch job {
	case 0:
		pod := rayWorker(name, job, resources+" gpu=1")
		pod.Spec.Tolerations = []corev1.Toleration{{Key: string(shapes.GPU), Operator: corev1.TolerationOpExists}}
		return pod
	case 1, 2:
		return rayWorker(name, job, resources)
	default:
		return sparkExecutor(name, job, resources)
	}
}

func sparkExecutor(name string, job int, resources string) *corev1.Pod {
	app := fmt.Sprint("spark-", job)
	pod := shapes.Pod(name, resources)
	pod.Labels = map[string]string{
		"spark-app-name": app, "spark-app-selector": app, "spark-role": "executor", "spark-version": "3.5.3",
		"spark-exec-id": name, "spark-exec-resourceprofile-id": "0",
	}
	configuration := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: app + "-conf-map"}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "spark-conf-volume-exec", VolumeSource: corev1.VolumeSource{ConfigMap: configuration}}}
	return pod
}

// rayWorker has the init container with which KubeRay waits for the head.
func rayWorker(name string, job int, resources string) *corev1.Pod {
	cluster := fmt.Sprint("ray-", job)
	pod := shapes.Pod(name, "init 200m memory=256Mi", resources)
	pod.Labels = map[string]string{
		"ray.io/cluster": cluster, "ray.io/group": "workers", "ray.io/identifier": cluster + "-worker",
		"ray.io/is-ray-node": "yes", "ray.io/node-type": "worker", "app.kubernetes.io/created-by": "kuberay-operator",
	}
	sharedMemory := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}
	pod.Spec.Volumes = []corev1.Volume{{Name: "shared-mem", VolumeSource: corev1.VolumeSource{EmptyDir: sharedMemory}}}
	return pod
}
