// Package standin answers for Uniffle's pods in the sandbox. It has the timing
// that makes drains hard: the exclusion file is read only now and then, and the
// count of apps is stale. It moves no shuffle data.
//
// Apps are made up over HTTP. PUT /sandbox/apps/ID on a coordinator assigns one to
// a server that takes work, and on a server puts it there. DELETE ends it.
package standin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/magiconair/properties"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
)

// Uniffle runs the stand-ins of one sandbox.
type Uniffle struct {
	kube kubernetes.Interface
	// mu guards all processes, as they read each other in place of heartbeats.
	mu        sync.Mutex
	processes map[types.UID]*process
}

// process is one coordinator or server.
type process struct {
	pod         *corev1.Pod
	ip          string
	conf        *properties.Properties
	coordinator bool
	unreachable bool
	stop        func()

	excluded sets.Set[string] // a coordinator's last reading of the file
	apps     sets.Set[string] // what a server holds
	counted  int              // and what it says that it holds
}

// New returns a kubelet.Runtime.
func New(kube kubernetes.Interface) *Uniffle {
	return &Uniffle{kube: kube, processes: map[types.UID]*process{}}
}

// Run starts the stand-in of a Uniffle pod, and ignores other pods.
func (u *Uniffle) Run(ctx context.Context, pod *corev1.Pod, ip string) error {
	main := &pod.Spec.Containers[0]
	if main.Name != "rss-coordinator" && main.Name != "rss-shuffle-server" {
		return nil
	}
	u.mu.Lock()
	p := u.processes[pod.UID]
	if p != nil {
		p.unreachable = pod.Annotations[knobs.PodState] == knobs.Unreachable
	}
	u.mu.Unlock()
	if p != nil {
		return nil
	}
	p = &process{pod: pod, ip: ip, coordinator: main.Name == "rss-coordinator", apps: sets.New[string]()}
	file := map[bool]string{true: "coordinator.conf", false: "server.conf"}[p.coordinator]
	text, err := u.read(ctx, pod, func(m corev1.VolumeMount) (string, bool) { return file, m.Name == "configuration" })
	if err != nil {
		return err
	}
	if p.conf, err = (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes([]byte(text)); err != nil {
		return err
	}
	return u.start(ctx, p)
}

func (u *Uniffle) start(ctx context.Context, p *process) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(p.ip, strconv.Itoa(p.httpPort())))
	if err != nil {
		return err
	}
	server := &http.Server{Handler: u.handler(p), ReadHeaderTimeout: 10 * time.Second}
	ctx, cancel := context.WithCancel(ctx)
	p.stop = func() { cancel(); _ = errors.Join(server.Close(), listener.Close()) }
	period, tick := p.millis("rss.server.app.expired.withoutHeartbeat", 60000)/2, func() { u.count(p) }
	if p.coordinator {
		period, tick = p.millis("rss.coordinator.exclude.nodes.check.interval.ms", 60000), func() { u.readExclusions(ctx, p) }
	}
	tick()
	u.mu.Lock()
	u.processes[p.pod.UID] = p
	u.mu.Unlock()
	go func() { _ = server.Serve(listener) }()
	go func() {
		for ticks := time.Tick(max(period, 10*time.Millisecond)); ; tick() {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
		}
	}()
	return nil
}

// Stop ends the pod's stand-in, and records an Event if that loses an app's data.
func (u *Uniffle) Stop(ctx context.Context, pod *corev1.Pod) {
	u.mu.Lock()
	p := u.processes[pod.UID]
	delete(u.processes, pod.UID)
	var lost []string
	if p != nil {
		lost = sets.List(p.apps)
	}
	u.mu.Unlock()
	if p == nil {
		return
	}
	if p.stop(); len(lost) == 0 {
		return
	}
	// In the default namespace, which outlives the pod's.
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: pod.Name + "."},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: pod.Spec.NodeName},
		Type:           corev1.EventTypeWarning, Reason: knobs.DataLost, LastTimestamp: metav1.Now(),
		Message: fmt.Sprintf("%s/%s stopped while it held data of %s", pod.Namespace, pod.Name, strings.Join(lost, ", ")),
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

// read returns a file from the main container's ConfigMap mounts, or "" if there is none.
func (u *Uniffle) read(ctx context.Context, pod *corev1.Pod, locate func(corev1.VolumeMount) (key string, here bool)) (string, error) {
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		key, here := locate(mount)
		i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name && v.ConfigMap != nil })
		if here && i >= 0 {
			cm, err := u.kube.CoreV1().ConfigMaps(pod.Namespace).Get(ctx, pod.Spec.Volumes[i].ConfigMap.Name, metav1.GetOptions{})
			if err != nil {
				return "", err
			}
			return cm.Data[key], nil
		}
	}
	return "", nil
}

// readExclusions finds nothing, and says nothing, if the path is not that of a file.
func (u *Uniffle) readExclusions(ctx context.Context, p *process) {
	file := p.conf.GetString("rss.coordinator.exclude.nodes.file.path", "")
	text, err := u.read(ctx, p.pod, func(m corev1.VolumeMount) (string, bool) { return strings.CutPrefix(file, m.MountPath+"/") })
	if err != nil {
		return
	}
	ids := sets.New[string]()
	for line := range strings.Lines(text) {
		ids.Insert(strings.TrimSpace(line))
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	p.excluded = ids
}

func (u *Uniffle) count(p *process) {
	u.mu.Lock()
	defer u.mu.Unlock()
	p.counted = len(p.apps)
}

func (p *process) millis(key string, fallback int) time.Duration {
	return time.Duration(p.conf.GetInt(key, fallback)) * time.Millisecond
}

func (p *process) httpPort() int { return p.conf.GetInt("rss.jetty.http.port", 19998) }
func (p *process) rpcPort() int  { return p.conf.GetInt("rss.rpc.server.port", 19999) }

// nettyPort follows Uniffle 0.10, where Netty is the default.
func (p *process) nettyPort() int {
	if p.conf.GetString("rss.rpc.server.type", "GRPC_NETTY") != "GRPC_NETTY" {
		return -1
	}
	return p.conf.GetInt("rss.server.netty.port", 17000)
}

func (p *process) id() string {
	if p.nettyPort() < 0 {
		return fmt.Sprintf("%s-%d", p.ip, p.rpcPort())
	}
	return fmt.Sprintf("%s-%d-%d", p.ip, p.rpcPort(), p.nettyPort())
}
