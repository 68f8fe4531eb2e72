package schedulertest

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// Reporter is a running "keelson report".
type Reporter struct {
	PID    int
	health string
}

// StartReporter runs the reporter as the administrator until the test ends, with the chart's environment.
func (h *Host) StartReporter() *Reporter {
	// Other tests listen on 127.0.0.1, and so cannot take this port before the reporter does.
	listener, err := new(net.ListenConfig).Listen(h.t.Context(), "tcp", "127.0.1.1:0")
	Must(h.t, err)
	address := listener.Addr().String()
	Must(h.t, listener.Close())
	cmd := exec.CommandContext(h.t.Context(), h.cluster.Binaries.Keelson(), "report",
		"--kubeconfig", h.cluster.Kubeconfig,
		"--node-name", h.Node.Name,
		"--kubelet-dir", filepath.Join(h.Dir, "kubelet"),
		"--sysfs-dir", filepath.Join(h.Dir, "sys"),
		"--health-bind-address", address)
	cmd.Env = append(os.Environ(), "GOMAXPROCS=1")
	cmd.Stderr = h.t.Output()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Must(h.t, cmd.Start())
	h.t.Cleanup(func() { _ = cmd.Wait() })
	return &Reporter{PID: cmd.Process.Pid, health: "http://" + address + "/readyz"}
}

// WhyUnready returns the empty string if the reporter is ready.
func (r *Reporter) WhyUnready(ctx context.Context) string {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.health, nil)
	if err != nil {
		return err.Error()
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	reason, _ := io.ReadAll(response.Body)
	return string(reason)
}

// ReadReport waits for a node's NodeResourceTopology to exist, and returns it.
func ReadReport(t testing.TB, c *Cluster, node string) *nrt.NodeResourceTopology {
	t.Helper()
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(nrt.SchemeGroupVersion.WithKind("NodeResourceTopology"))
	Eventually(t, func() error { return c.Get(t.Context(), client.ObjectKey{Name: node}, stored) })
	report := &nrt.NodeResourceTopology{}
	Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, report))
	return report
}
