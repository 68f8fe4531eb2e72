// Package container runs real Uniffle for the sandbox's pods. Each gets namespaces of its own, with the files of Uniffle's
// image and that image's start script as PID 1. It needs root in a network namespace that has no way out.
package container

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/e2e/sandbox/volumes"
)

const bridge = "pods"

// Network is the pods' range. Its first address is this namespace's.
func Network() netip.Prefix { return netip.MustParsePrefix("198.18.0.0/16") }

// Image names the directories that make up Uniffle's image.
type Image struct {
	// Uniffle is an unpacked distribution, with the image's start.sh in bin.
	Uniffle string
	Hadoop  string
	Java    string
}

// Runtime is a kubelet.Supervisor.
type Runtime struct {
	// Kube must be set before the first pod runs.
	Kube  kubernetes.Interface
	image Image
	dir   string

	mu   sync.Mutex
	pods map[types.UID]*container
	// links counts the veth pairs, as the kernel frees the name of one some time after its use.
	links int
}

// New makes the pods' bridge. dir gets each pod's root directory, with its logs.
func New(ctx context.Context, image Image, dir string) (*Runtime, error) {
	links, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	if countUp(links) != 1 {
		return nil, errors.New("real Uniffle runs only in a network namespace that has nothing but loopback")
	}
	r := &Runtime{image: image, dir: dir, pods: map[types.UID]*container{}}
	gateway := netip.PrefixFrom(Network().Addr().Next(), Network().Bits())
	for _, args := range [][]string{
		{"link", "add", bridge, "address", "02:00:00:00:00:01", "type", "bridge"},
		{"address", "add", gateway.String(), "dev", bridge},
		{"link", "set", bridge, "up"},
	} {
		if err := run(ctx, "ip", args...); err != nil {
			return nil, err
		}
	}
	return r, r.writeHosts()
}

func countUp(links []net.Interface) (up int) {
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 {
			up++
		}
	}
	return up
}

func run(ctx context.Context, program string, args ...string) error {
	if out, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, out)
	}
	return nil
}

// HostsFile stands in for DNS. It has the headless Service of each Ready coordinator, so only one service can run at a time.
func (r *Runtime) HostsFile() string { return filepath.Join(r.dir, "hosts") }

// writeHosts writes in place, since the file is mounted in the pods.
func (r *Runtime) writeHosts() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	text := "127.0.0.1 localhost\n"
	for _, c := range r.pods {
		if c.inDNS.Load() {
			text += fmt.Sprintf("%s %s-headless\n", c.ip, c.pod.Labels["app"])
		}
	}
	return os.WriteFile(r.HostsFile(), []byte(text), 0o600)
}

func (r *Runtime) container(pod *corev1.Pod) *container {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pods[pod.UID]
}

func (r *Runtime) nextLink() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.links++
	return fmt.Sprint("pod", r.links)
}

// Run starts a Uniffle pod, or applies its knobs. It ignores other pods.
func (r *Runtime) Run(ctx context.Context, pod *corev1.Pod, ip string) error {
	if !strings.HasPrefix(pod.Spec.Containers[0].Name, "rss-") {
		return nil
	}
	if c := r.container(pod); c != nil {
		c.volumes.PodChanged(ctx, pod)
		return c.setState(ctx, pod.Annotations[knobs.PodState])
	}
	ctx, kill := context.WithCancel(ctx)
	c := &container{
		runtime: r,
		pod:     pod,
		ip:      ip,
		root:    filepath.Join(r.dir, pod.Name+"-"+string(pod.UID)),
		kill:    kill,
		exited:  make(chan struct{}),
	}
	var err error
	c.volumes, err = volumes.Mount(ctx, r.Kube, pod)
	if err != nil {
		kill()
		return err
	}
	r.mu.Lock()
	r.pods[pod.UID] = c
	r.mu.Unlock()
	go c.supervise(ctx)
	return nil
}

// State is the pod's readiness probe.
func (r *Runtime) State(ctx context.Context, pod *corev1.Pod) string {
	c := r.container(pod)
	if c == nil {
		return ""
	}
	port := pod.Spec.Containers[0].ReadinessProbe.TCPSocket.Port.IntValue()
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", net.JoinHostPort(c.ip, strconv.Itoa(port)))
	if err != nil {
		return knobs.Unready
	}
	_ = conn.Close()
	wasInDNS := c.inDNS.Swap(true)
	if !wasInDNS {
		if err := r.writeHosts(); err != nil {
			return knobs.Crashed
		}
	}
	return ""
}

// Terminate runs the preStop hook, sends SIGTERM, and kills what is left at the end of the grace period.
func (r *Runtime) Terminate(ctx context.Context, pod *corev1.Pod) bool {
	c := r.container(pod)
	if c == nil {
		return true
	}
	wasTerminating := c.terminating.Swap(true)
	if !wasTerminating {
		c.inDNS.Store(false)
		_ = r.writeHosts()
		time.AfterFunc(time.Duration(*pod.DeletionGracePeriodSeconds)*time.Second, c.kill)
		go c.terminate(ctx)
	}
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

// Stop kills the pod.
func (r *Runtime) Stop(_ context.Context, pod *corev1.Pod) {
	c := r.container(pod)
	if c == nil {
		return
	}
	c.kill()
	<-c.exited
	r.mu.Lock()
	delete(r.pods, pod.UID)
	r.mu.Unlock()
	_ = r.writeHosts()
}
