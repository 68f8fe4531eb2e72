// Package standin answers for Uniffle's pods in the sandbox. It moves no shuffle data, but has
// the timing that makes drains hard: the exclusion file arrives late and is read only now and
// then, the count of apps is stale, coordinators know servers only by their heartbeats, and the
// image ignores SIGTERM. The tag of a pod's image picks the release whose replies it gives.
//
// Apps are made up over HTTP. PUT /sandbox/apps/ID on a coordinator assigns one to
// a server that takes work, and on a server puts it there. DELETE ends it.
package standin

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/e2e/sandbox/volumes"
)

const tickPeriod = 50 * time.Millisecond

// Uniffle runs the stand-ins of one sandbox. It is a kubelet.Supervisor.
type Uniffle struct {
	kube kubernetes.Interface

	mu         sync.Mutex
	world      *world
	containers map[types.UID]*container
}

// container is what outlives a process: its pod's volumes, and PID 1.
type container struct {
	volumes *volumes.Projection
	crashed bool
	// deleted is when the kubelet learnt that the pod is being deleted.
	deleted time.Time
	// shut closes the process's port, and unmount ends the refreshing of its volumes.
	shut, unmount func()
}

// New returns stand-ins that run until ctx ends.
func New(ctx context.Context, kube kubernetes.Interface) *Uniffle {
	u := &Uniffle{kube: kube, world: newWorld(), containers: map[types.UID]*container{}}
	go wait.UntilWithContext(ctx, func(context.Context) {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.world.tick(time.Now())
	}, tickPeriod)
	return u
}

func (u *Uniffle) container(pod *corev1.Pod) *container {
	u.mu.Lock()
	defer u.mu.Unlock()
	// The knobs are read from the pod.
	if p := u.world.processes[pod.UID]; p != nil {
		p.pod = pod
	}
	return u.containers[pod.UID]
}

// Run starts the stand-in of a Uniffle pod, and ignores other pods.
func (u *Uniffle) Run(ctx context.Context, pod *corev1.Pod, ip string) error {
	if name := pod.Spec.Containers[0].Name; name != coordinatorContainer && name != serverContainer {
		return nil
	}
	if c := u.container(pod); c != nil {
		c.volumes.PodChanged(ctx, pod)
		return nil
	}
	ctx, unmount := context.WithCancel(ctx)
	c := &container{shut: func() {}, unmount: unmount}
	var err error
	c.volumes, err = volumes.Mount(ctx, u.kube, pod)
	if err == nil {
		err = u.start(ctx, c, pod, ip)
	}
	if err != nil {
		unmount()
	}
	return err
}

func (u *Uniffle) start(ctx context.Context, c *container, pod *corev1.Pod, ip string) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	p, crash := newProcess(pod, ip, c.volumes.Files)
	if crash != nil {
		klog.FromContext(ctx).Error(crash, "Uniffle crashes", "pod", klog.KObj(pod))
		c.crashed = true
	} else {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(ip, strconv.Itoa(p.httpPort())))
		if err != nil {
			return err
		}
		server := &http.Server{Handler: u.handler(p), ReadHeaderTimeout: 10 * time.Second}
		c.shut = func() {
			_ = server.Close()
			_ = listener.Close()
		}
		go func() { _ = server.Serve(listener) }()
		u.world.processes[pod.UID] = p
	}
	u.containers[pod.UID] = c
	return nil
}

// State implements kubelet.Supervisor.
func (u *Uniffle) State(_ context.Context, pod *corev1.Pod) string {
	if c := u.container(pod); c != nil && c.crashed {
		return knobs.Crashed
	}
	return ""
}

// Terminate lets the JVM run until the grace period ends, unless a preStop hook kills it.
func (u *Uniffle) Terminate(_ context.Context, pod *corev1.Pod) bool {
	c := u.container(pod)
	if c == nil || c.crashed {
		return true
	}
	if c.deleted.IsZero() {
		c.deleted = time.Now()
	}
	lasts, _ := time.ParseDuration(pod.Annotations[knobs.StopLag])
	if !killsJVM(pod.Spec.Containers[0]) {
		lasts += time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second
	}
	return time.Since(c.deleted) >= lasts
}

func killsJVM(main corev1.Container) bool {
	if main.Lifecycle == nil || main.Lifecycle.PreStop == nil || main.Lifecycle.PreStop.Exec == nil {
		return false
	}
	pidFile := "/" + strings.TrimPrefix(main.Name, "rss-") + ".pid"
	script := strings.Join(main.Lifecycle.PreStop.Exec.Command, " ")
	return strings.Contains(script, pidFile) && strings.Contains(script, "kill")
}

// Stop ends the pod's stand-in, and records an Event if that loses an app's data.
func (u *Uniffle) Stop(ctx context.Context, pod *corev1.Pod) {
	u.mu.Lock()
	c := u.containers[pod.UID]
	p := u.world.processes[pod.UID]
	delete(u.containers, pod.UID)
	delete(u.world.processes, pod.UID)
	var lost []string
	if p != nil {
		for app, partitions := range p.partitions {
			if partitions > 0 {
				lost = append(lost, app)
			}
		}
	}
	u.mu.Unlock()
	if c != nil {
		c.shut()
		c.unmount()
	}
	if len(lost) > 0 {
		slices.Sort(lost)
		u.recordLoss(ctx, pod, lost)
	}
}

func (u *Uniffle) recordLoss(ctx context.Context, pod *corev1.Pod, apps []string) {
	// The Event goes in the default namespace, as the pod's own may be being deleted.
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: pod.Name + "."},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: pod.Spec.NodeName},
		Type:           corev1.EventTypeWarning,
		Reason:         knobs.DataLost,
		LastTimestamp:  metav1.Now(),
		Message:        fmt.Sprintf("%s/%s stopped while it held data of %s", pod.Namespace, pod.Name, strings.Join(apps, ", ")),
	}
	// A loss must not go unseen because the API server was restarting.
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		_, err := u.kube.CoreV1().Events(metav1.NamespaceDefault).Create(ctx, event, metav1.CreateOptions{})
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot record lost shuffle data; trying again", "pod", klog.KObj(pod))
		}
		return err == nil, nil
	})
}
