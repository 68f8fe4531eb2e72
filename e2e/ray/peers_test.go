//go:build peers

package ray_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

const (
	headIP, workerIP = "127.0.0.2", "127.0.0.3"
	// whereTasksRun needs a CPU, which only the worker has.
	whereTasksRun = "print('task ran on', ray.get(ray.remote(num_cpus=1)(lambda: ray.util.get_node_ip_address()).remote()))"
)

// rayShell runs Ray's programs in a home of their own.
type rayShell struct {
	*testing.T
	home string
}

func newRayShell(t *testing.T) rayShell {
	RequireNoWayOut(t)
	home, err := os.MkdirTemp("", "ray") // Ray's sockets need a short path
	Must(t, errors.Join(err, os.WriteFile(filepath.Join(home, "ray_bootstrap_config.yaml"), []byte("max_workers: 0\n"), 0o600)))
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	return rayShell{t, home}
}

func (s rayShell) command(ctx context.Context, exports, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-c", exports+"\n"+script)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.home, "TMPDIR=" + s.home, "RAY_USAGE_STATS_ENABLED=0"}
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

func (s rayShell) run(exports, script string) (string, error) {
	ctx, cancel := context.WithTimeout(s.Context(), 2*time.Minute)
	defer cancel()
	out, err := s.command(ctx, exports, script).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, out)
	}
	return string(out), err
}

// startAsPod does the kubelet's part: it runs our init container, then Ray with the pod's security settings.
func (s rayShell) startAsPod(c *Cluster, pod corev1.Pod, ip, flags string) {
	issuer, certs := pod.Spec.InitContainers[0], runIssuer(s.T, &pod, ip, Read[corev1.Secret](s.T, c, pod.Namespace, raytest.DemoCA))
	node := s.command(s.Context(), "", "exec ray start --block --object-store-memory 80000000 --node-ip-address "+ip+" "+flags)
	for _, env := range pod.Spec.Containers[0].Env {
		if env.ValueFrom != nil && env.ValueFrom.SecretKeyRef != nil {
			env.Value = string(Read[corev1.Secret](s.T, c, pod.Namespace, env.ValueFrom.SecretKeyRef.Name).Data[env.ValueFrom.SecretKeyRef.Key])
		}
		if strings.Contains(env.Name, "_TLS") || strings.Contains(env.Name, "_AUTH_") {
			node.Env = append(node.Env, env.Name+"="+strings.Replace(env.Value, issuer.VolumeMounts[1].MountPath, certs, 1))
		}
	}
	log, err := os.Create(filepath.Join(s.TempDir(), "ray.log"))
	node.Stdout, node.Stderr = log, log
	Must(s.T, errors.Join(err, node.Start(), log.Close()))
	s.Cleanup(func() {
		if _ = node.Wait(); s.Failed() {
			s.Log(ReadFile(s.T, log.Name()))
		}
	})
	// The dashboard answers before the head's raylet runs, and nodes on one host must not start together.
	Eventually(s.T, func() error { return Contains(ReadFile(s.T, log.Name()), "Ray runtime started") })
}

// requireNoWayOut is for Ray, which asks a cloud's metadata address at start.
func TestRealRayAdmitsOnlyWhoHasOurCredentials(t *testing.T) {
	shell, c := newRayShell(t), bin.Start(t)
	raytest.RunKubeRay(t, c)
	credentials := func(namespace string) string {
		raytest.CreateCluster(t, c, namespace)
		raytest.AwaitPods(t, c, namespace)
		Read[corev1.Secret](t, c, namespace, raytest.DemoCA)
		exports, err := c.Run(t, "ray", "credentials", "demo", "-n", namespace, "--dir", t.TempDir())
		Must(t, err)
		return exports
	}
	ours, strangers := credentials("default"), credentials(c.Namespace(t))
	pod := func(role string) corev1.Pod {
		return c.Pods(t, "default", client.MatchingLabels{"ray.io/node-type": role})[0]
	}
	const jobs = "ray job list --address http://" + headIP + ":8265"

	// The credentials must not break a Ray of the user's own.
	out, err := shell.run(ours, `python -c "import ray; ray.init(num_cpus=1, object_store_memory=80000000, include_dashboard=False); `+whereTasksRun+`"`)
	Must(t, errors.Join(err, Contains(out, "task ran on")))

	shell.startAsPod(c, pod("head"), headIP, "--head --num-cpus 0 --dashboard-host "+headIP)
	Eventually(t, func() error { _, err := shell.run(ours, jobs); return err })
	shell.startAsPod(c, pod("worker"), workerIP, "--num-cpus 1 --dashboard-agent-listen-port 52366 --min-worker-port 20000 --max-worker-port 20100 --address "+headIP+":6379")

	const submit = "ray job submit --address http://" + headIP + `:8265 -- python -c "import ray; ` + whereTasksRun + `"`
	for _, script := range []string{submit, `python -c "import ray; ray.init('ray://` + headIP + `:10001'); ` + whereTasksRun + `"`} {
		Eventually(t, func() error {
			out, err := shell.run(ours, script)
			return errors.Join(err, Contains(out, "task ran on "+workerIP))
		})
	}
	_, err = shell.run("", submit)
	Must(t, Refused(err, "Authentication"))

	// Each keeps our token and trusts our CA, so that only its certificate is at fault.
	const dial = `python -c "
import grpc, os, sys
read = lambda name: open(os.environ[name], 'rb').read() if name in os.environ else None
credentials = grpc.ssl_channel_credentials(read('RAY_TLS_CA_CERT'), read('RAY_TLS_SERVER_KEY'), read('RAY_TLS_SERVER_CERT'))
for port in (6379, 10001):
    try: grpc.secure_channel('` + headIP + `:%d' % port, credentials).unary_unary('/none/None')(b'', timeout=60)
    except grpc.RpcError as e: print(port, 'shut out' if e.code() == grpc.StatusCode.UNAVAILABLE else 'let in')"`
	for exports, want := range map[string]string{
		ours: "let in", ours + "unset RAY_TLS_SERVER_KEY RAY_TLS_SERVER_CERT": "shut out",
		ours + "ca=$RAY_TLS_CA_CERT\n" + strangers + "RAY_TLS_CA_CERT=$ca": "shut out",
	} {
		out, err := shell.run(exports, dial)
		Must(t, errors.Join(err, Contains(out, "6379 "+want, "10001 "+want)))
	}
}
