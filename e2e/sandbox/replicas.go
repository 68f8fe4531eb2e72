package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
)

// replicas runs the keelson binary for keelson's pods, each with its own arguments, files and account.
type replicas struct {
	binary, dir string
	admin       *rest.Config
	kube        kubernetes.Interface
	// All replicas stop when life ends, and running waits for them.
	life    context.Context
	running sync.WaitGroup

	mu    sync.Mutex
	stops map[types.UID]func()
}

func (r *replicas) prepare(ctx context.Context, pod *corev1.Pod, kubeconfig string) (daemon.Launch, error) {
	const year = 365 * 24 * 3600
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(year))}}
	accounts := r.kube.CoreV1().ServiceAccounts(pod.Namespace)
	token, err := accounts.CreateToken(ctx, pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return daemon.Launch{}, err
	}
	account := rest.AnonymousClientConfig(r.admin)
	account.BearerToken = token.Status.Token
	if err := writeKubeconfig(kubeconfig, account); err != nil {
		return daemon.Launch{}, err
	}
	return daemon.Prepare(ctx, r.kube, pod, filepath.Join(r.dir, daemon.Launches, pod.Name), kubeconfig)
}

// start returns once the replica is ready. It is restarted when it ends, as by its kubelet, until stop is called.
func (r *replicas) start(name string, launch daemon.Launch, preStop time.Duration) (stop func(), _ error) {
	process, err := launch.Start(r.life, r.binary, r.dir, name)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(r.life)
	stopped := make(chan struct{})
	r.running.Go(func() {
		defer close(stopped)
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-process.Exited:
				if !pause(ctx, time.Second) {
					continue
				}
				next, err := launch.Start(ctx, r.binary, r.dir, name)
				if err != nil {
					klog.ErrorS(err, "keelson did not restart", "replica", name)
					continue
				}
				process = next
			}
		}
		process.Withdraw()
		pause(r.life, preStop)
		if err := process.Stop(); err != nil {
			klog.ErrorS(err, "keelson did not stop cleanly", "replica", name)
		}
	})
	return func() {
		cancel()
		<-stopped
	}, nil
}

// pause waits for d, and returns false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Run implements kubelet.Runtime for the daemon's pods and the uninstall hook's.
func (r *replicas) Run(ctx context.Context, pod *corev1.Pod, _ string) error {
	container := pod.Spec.Containers[0]
	if container.Name != "keelson" || len(container.Args) == 0 || !slices.Contains([]string{"run", "uninstall"}, container.Args[0]) {
		return nil
	}
	r.mu.Lock()
	started := r.stops[pod.UID] != nil
	r.mu.Unlock()
	if started || r.life.Err() != nil {
		return nil
	}
	launch, err := r.prepare(ctx, pod, filepath.Join(r.dir, daemon.Launches, pod.Name+".kubeconfig"))
	if err != nil {
		return err
	}
	var stop func()
	if container.Args[0] == "uninstall" {
		stop, err = r.runOnce(pod, launch)
	} else {
		stop, err = r.start(pod.Name, launch, preStopOf(container))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stops[pod.UID] = stop
	return err
}

func preStopOf(c corev1.Container) time.Duration {
	if c.Lifecycle == nil || c.Lifecycle.PreStop == nil || c.Lifecycle.PreStop.Sleep == nil {
		return 0
	}
	return time.Duration(c.Lifecycle.PreStop.Sleep.Seconds) * time.Second
}

// runOnce runs the pod's command, and then marks the pod as succeeded or failed.
func (r *replicas) runOnce(pod *corev1.Pod, launch daemon.Launch) (stop func(), _ error) {
	log, err := os.Create(filepath.Join(r.dir, pod.Name+".log"))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(r.life)
	r.running.Go(func() {
		defer log.Close()
		cmd := launch.Command(ctx, r.binary)
		cmd.Stdout = log
		cmd.Stderr = log
		state := knobs.Succeeded
		if err := cmd.Run(); err != nil {
			state = knobs.Failed
		}
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, knobs.PodState, state)
		_, err := r.kube.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		if err != nil {
			klog.ErrorS(err, "Cannot end the pod", "pod", klog.KObj(pod))
		}
	})
	return cancel, nil
}

// Stop implements kubelet.Runtime.
func (r *replicas) Stop(_ context.Context, pod *corev1.Pod) {
	r.mu.Lock()
	stop := r.stops[pod.UID]
	delete(r.stops, pod.UID)
	r.mu.Unlock()
	if stop != nil {
		stop()
	}
}
