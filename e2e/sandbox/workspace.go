package sandbox

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
)

const adminKubeconfig = "kubeconfig"

// workspace is the user's directory, and a private one for keys and etcd.
type workspace struct {
	dir, private string
	// log is also the lock on dir.
	log *os.File
	// stderr is the original standard error, which log replaces while the sandbox runs.
	stderr int
}

func openWorkspace(dir string) (ws *workspace, err error) {
	ws = &workspace{dir: dir}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	ws.log, err = os.OpenFile(filepath.Join(dir, "sandbox.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(ws.log.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, fmt.Errorf("another sandbox is running in %s; choose another --dir", dir)
	}
	if err := ws.claimDir(); err != nil {
		return nil, err
	}
	for _, name := range []string{daemon.Endpoints, daemon.Launches} {
		if err := os.MkdirAll(filepath.Join(dir, name), 0o700); err != nil {
			return nil, err
		}
	}
	// The path must be short, since etcd's sockets live there.
	ws.private, err = os.MkdirTemp("", "keelson")
	if err != nil {
		return nil, err
	}
	log := textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(ws.log)))
	klog.SetLoggerWithOptions(log, klog.ContextualLogger(true))
	ctrllog.SetLogger(log)
	// The API server's etcd client logs straight to standard error.
	ws.stderr, err = unix.FcntlInt(os.Stderr.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return ws, unix.Dup2(int(ws.log.Fd()), unix.Stderr)
}

// claimDir clears what an earlier sandbox left, and refuses to overwrite anyone else's files.
func (ws *workspace) claimDir() error {
	info, err := ws.log.Stat()
	if err != nil {
		return err
	}
	for _, name := range ws.generated() {
		if _, err := os.Lstat(name); err == nil && info.Size() == 0 {
			_ = os.Remove(ws.log.Name())
			return fmt.Errorf("%s exists and is not a sandbox's; choose another --dir", name)
		}
	}
	ws.removeGenerated()
	_, err = fmt.Fprintln(ws.log, "Starting a sandbox")
	return err
}

func (ws *workspace) generated() (paths []string) {
	for _, name := range []string{adminKubeconfig, daemon.Kubeconfig, daemon.Launches, daemon.Endpoints, knobs.EtcdFile} {
		paths = append(paths, filepath.Join(ws.dir, name))
	}
	return paths
}

func (ws *workspace) removeGenerated() {
	pids, _ := filepath.Glob(filepath.Join(ws.dir, "keelson-*.pid"))
	for _, path := range append(ws.generated(), pids...) {
		_ = os.RemoveAll(path)
	}
}

// close leaves only the logs.
func (ws *workspace) close() {
	ws.removeGenerated()
	_ = os.RemoveAll(ws.private)
	_ = unix.Dup2(ws.stderr, unix.Stderr)
}
