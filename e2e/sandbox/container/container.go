package container

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/e2e/sandbox/volumes"
)

const (
	searchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// setup runs in the new namespaces, once its standard input closes. It builds the image's file system, and becomes the image's command.
	setup = `set -e
root=$1 uniffle=$2 hadoop=$3 java=$4 hosts=$5 address=$6
read -r _ || true
ip link set lo up
ip address add "$address" dev eth0
ip link set eth0 up
hostname localhost
mount --make-rprivate /
mount --bind "$root" "$root"
bind() { mkdir -p "$root$2"; mount --rbind "$1" "$root$2"; }
for dir in /bin /sbin /lib /lib64 /usr /etc /dev /sys "$java"; do [ ! -e "$dir" ] || bind "$dir" "$dir"; done
bind "$uniffle/bin" /data/rssadmin/rss/bin
bind "$uniffle/jars" /data/rssadmin/rss/jars
bind "$hadoop" /data/rssadmin/hadoop
mount --bind "$hosts" "$root/etc/hosts"
mkdir -p "$root/proc" "$root/tmp"
mount -t proc proc "$root/proc"
exec chroot "$root" bash /data/rssadmin/rss/bin/start.sh`
)

// container is the main container of one pod.
type container struct {
	runtime  *Runtime
	pod      *corev1.Pod
	ip, root string
	volumes  *volumes.Projection
	kill     context.CancelFunc
	exited   chan struct{}
	// state is the value of knobs.PodState that is in force.
	state string

	pid1               atomic.Int64
	terminating, inDNS atomic.Bool
}

// supervise restarts the container whenever it exits, until it is terminated.
func (c *container) supervise(ctx context.Context) {
	defer close(c.exited)
	var written volumes.Files
	project := func(ctx context.Context) {
		files := c.volumes.Files()
		if maps.Equal(files, written) || c.terminating.Load() {
			return
		}
		if err := c.write(files); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot project the volumes", "pod", klog.KObj(c.pod))
		}
		written = files
	}
	project(ctx)
	go wait.UntilWithContext(ctx, project, 100*time.Millisecond)

	for ctx.Err() == nil && !c.terminating.Load() {
		err := c.runOnce(ctx)
		klog.FromContext(ctx).Info("The container exited", "pod", klog.KObj(c.pod), "err", err)
		if !c.terminating.Load() {
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
	}
}

// write replaces each file at once, as a kubelet does.
func (c *container) write(files volumes.Files) error {
	for name, text := range files {
		path := filepath.Join(c.root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path+".new", []byte(text), 0o600); err != nil {
			return err
		}
		if err := os.Rename(path+".new", path); err != nil {
			return err
		}
	}
	return nil
}

func (c *container) env() []string {
	env := []string{"PATH=" + searchPath, "JAVA_HOME=" + c.runtime.image.Java}
	for _, variable := range c.pod.Spec.Containers[0].Env {
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			variable.Value = map[string]string{"status.podIP": c.ip, "spec.nodeName": c.pod.Spec.NodeName}[from.FieldRef.FieldPath]
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env
}

func (c *container) runOnce(ctx context.Context) error {
	for _, mount := range c.pod.Spec.Containers[0].VolumeMounts {
		if err := os.MkdirAll(filepath.Join(c.root, mount.MountPath), 0o700); err != nil {
			return err
		}
	}
	log, err := os.OpenFile(c.root+".log", os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	image := c.runtime.image
	ip := netip.MustParseAddr(c.ip)
	address := netip.PrefixFrom(ip, Network().Bits()).String()
	cmd := exec.CommandContext(ctx, "bash", "-c", setup, "setup",
		c.root, image.Uniffle, image.Hadoop, image.Java, c.runtime.HostsFile(), address)
	cmd.Env = c.env()
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS}
	proceed, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	c.pid1.Store(int64(cmd.Process.Pid))

	// The MAC follows from the IP, so that a restart leaves no stale ARP entry.
	link := c.runtime.nextLink()
	mac := fmt.Sprintf("02:00:00:01:%02x:%02x", ip.As4()[2], ip.As4()[3])
	err = errors.Join(
		run(ctx, "ip", "link", "add", link, "type", "veth", "peer", "name", "eth0", "address", mac, "netns", strconv.Itoa(cmd.Process.Pid)),
		run(ctx, "ip", "link", "set", link, "master", bridge, "up"),
		proceed.Close(),
	)
	return errors.Join(err, cmd.Wait())
}

// exec runs a command in the container, as a kubelet runs a hook.
func (c *container) exec(ctx context.Context, command ...string) error {
	enter := []string{"--target", fmt.Sprint(c.pid1.Load()), "--pid", "--mount", "--net", "--root", "--wd", "env", "-i"}
	return run(ctx, "nsenter", slices.Concat(enter, c.env(), command)...)
}

func (c *container) terminate(ctx context.Context) {
	if hooks := c.pod.Spec.Containers[0].Lifecycle; hooks != nil {
		if err := c.exec(ctx, hooks.PreStop.Exec.Command...); err != nil {
			klog.FromContext(ctx).Error(err, "The preStop hook failed", "pod", klog.KObj(c.pod))
		}
	}
	// PID 1 may have exited already.
	_ = c.exec(ctx, "kill", "-TERM", "1")
}

// setState applies knobs.Frozen or knobs.Unreachable, or undoes the one in force.
func (c *container) setState(ctx context.Context, state string) error {
	if state == c.state {
		return nil
	}
	httpPort := c.pod.Spec.Containers[0].Ports[1].ContainerPort
	undo := map[string]string{
		knobs.Frozen:      "pkill -CONT -x java",
		knobs.Unreachable: "nft flush ruleset",
	}
	apply := map[string]string{
		knobs.Frozen:      "pkill -STOP -x java",
		knobs.Unreachable: fmt.Sprintf("nft 'add table ip t; add chain ip t c { type filter hook input priority 0; }; add rule ip t c tcp dport %d drop'", httpPort),
	}
	if err := c.exec(ctx, "sh", "-ec", undo[c.state]+"\n"+apply[state]); err != nil {
		return err
	}
	c.state = state
	return nil
}
