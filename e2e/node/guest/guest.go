// Package guest runs a real node: the kubelet and containerd in a QEMU guest with two NUMA zones, under software emulation.
// Call it only in a network namespace of its own. The guest reaches that namespace, and nothing else.
package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
)

// These describe the guest. files/kubelet.yaml and files/pods.conflist agree with them.
const (
	Node        = "numa-0"
	Zones       = 2
	CPUsPerZone = 16

	reservedCPUs  = "0,16"
	memoryPerZone = 3 << 10 // MiB
	address       = "10.0.2.15"
	gateway       = "10.0.2.1"
	podRange      = "10.244.0.0/24"
)

// Options says what a guest is made from.
type Options struct {
	// Root is an unpacked Debian system with a kernel, busybox, containerd, crun and the CNI plugins. Boot adds files to it.
	Root string
	// Programs has the paths of more programs for the guest's PATH, by name. "kubelet" and "agent" must be among them.
	Programs map[string]string
	// Images has the paths of OCI archives to import.
	Images []string
	// Dir gets the disk and the console's log.
	Dir string
	// Kubeconfig is the path of an administrator's, for a sandbox with real nodes.
	Kubeconfig string
}

// Guest is a running guest.
type Guest struct {
	qemu   *exec.Cmd
	exited chan struct{}
}

// PrepareNetwork gives this network namespace the API server's address and a link to the guest. Call it before the sandbox starts.
func PrepareNetwork(ctx context.Context) error {
	routes, err := command(ctx, "ip", "route", "show", "table", "all")
	if err != nil {
		return err
	}
	if routes != "" {
		return errors.New("this network namespace is in use; run the test with \"make test-node\", which makes a new one")
	}
	for _, line := range []string{
		"link set lo up",
		"addr add " + knobs.ServiceAddress + "/32 dev lo",
		"tuntap add tap0 mode tap",
		"addr add " + gateway + "/24 dev tap0",
		"link set tap0 up",
		"route add " + podRange + " via " + address,
	} {
		if _, err := command(ctx, "ip", strings.Fields(line)...); err != nil {
			return err
		}
	}
	return nil
}

func command(ctx context.Context, program string, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, out)
	}
	return string(out), nil
}

// Boot returns once the guest has its images and its kubelet has been started. Call Stop unless the guest is nil.
func Boot(ctx context.Context, opts Options) (*Guest, error) {
	if err := checkQEMU(ctx); err != nil {
		return nil, err
	}
	boot, err := writeBootFiles(ctx, opts)
	if err != nil {
		return nil, fmt.Errorf("build the guest: %w", err)
	}
	console, err := os.Create(filepath.Join(opts.Dir, "console.log"))
	if err != nil {
		return nil, err
	}
	defer console.Close()
	g := &Guest{exited: make(chan struct{})}
	g.qemu = exec.CommandContext(context.WithoutCancel(ctx), qemu, qemuArgs(boot)...)
	g.qemu.Stdout = console
	g.qemu.Stderr = console
	g.qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := g.qemu.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = g.qemu.Wait()
		close(g.exited)
	}()
	if err := g.awaitAgent(ctx); err != nil {
		return g, fmt.Errorf("the guest did not boot, see %s: %w", console.Name(), err)
	}
	// The guest's clock has fallen some seconds behind while it booted.
	if _, err := g.call(ctx, "/clock", time.Now().Format(time.RFC3339Nano)); err != nil {
		return g, err
	}
	const importImages = `until [ -S /run/containerd/containerd.sock ]; do sleep 0.2; done
		for image in /images/*; do ctr --namespace k8s.io images import "$image"; done`
	if _, err := g.Run(ctx, importImages); err != nil {
		return g, err
	}
	return g, g.startKubelet(ctx)
}

// Stop pulls the plug.
func (g *Guest) Stop() {
	_ = g.qemu.Process.Kill()
	<-g.exited
}

func (g *Guest) startKubelet(ctx context.Context) error {
	const start = `setsid kubelet --config=/etc/node/kubelet.yaml --kubeconfig=/etc/node/kubeconfig --node-ip=` + address + ` -v=2 \
		>>/var/log/kubelet.log 2>&1 </dev/null &
		echo $! >/run/kubelet.pid`
	_, err := g.Run(ctx, start)
	return err
}

// RestartKubelet kills the kubelet, and starts it again. The containers go on running.
func (g *Guest) RestartKubelet(ctx context.Context) error {
	// A kubelet that ends between two writes of one checkpoint never starts again. So it is held while we look for a recent write.
	const stop = `pid=$(cat /run/kubelet.pid)
		age() { echo $(($(date +%s) - $(stat -c %Y /var/lib/kubelet/*_manager_state | sort -n | tail -n 1))); }
		while kill -STOP "$pid" && [ "$(age)" -lt 2 ]; do kill -CONT "$pid"; sleep 1; done
		kill -KILL "$pid"
		while [ -d "/proc/$pid" ]; do sleep 0.2; done`
	if _, err := g.Run(ctx, stop); err != nil {
		return err
	}
	return g.startKubelet(ctx)
}
