package sandboxtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// Binaries is the directory that holds keelson and keelson-sandbox.
type Binaries string

// Build brings bin/ up to date, or ends the process. Call it from TestMain.
func Build() Binaries {
	ctrllog.SetLogger(logr.Discard())
	dir, err := build(context.Background())
	if err != nil {
		log.Fatalf("build keelson and the sandbox: %v", err)
	}
	return Binaries(dir)
}

func build(ctx context.Context) (dir string, _ error) {
	out, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := strings.TrimSpace(string(out))
	dir = filepath.Join(root, "bin")

	// The test packages start side by side. The first one links, and the others find nothing left to do.
	lock, err := lockFile(dir, "build", syscall.LOCK_EX)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	cmd := exec.CommandContext(ctx, "go", "build", "-o", "bin/", ".", "./e2e/cmd/keelson-sandbox")
	cmd.Dir = root
	cmd.Stderr = os.Stderr
	return dir, cmd.Run()
}

// Keelson is the daemon's binary, or the one that $KEELSON_BINARY names.
func (b Binaries) Keelson() string {
	return cmp.Or(os.Getenv("KEELSON_BINARY"), filepath.Join(string(b), "keelson"))
}

// Sandbox is the sandbox's binary.
func (b Binaries) Sandbox() string { return filepath.Join(string(b), "keelson-sandbox") }

// maxSandboxes is how many sandboxes run at once. The flag -parallel cannot limit that, as it counts in one package.
const maxSandboxes = 6

// ReserveSandbox waits until there is room for one more sandbox, and keeps the place until the test ends.
// It skips the test where an existing cluster is tested. Start calls it.
func (b Binaries) ReserveSandbox(t testing.TB) {
	t.Helper()
	if os.Getenv(ExistingCluster) != "" {
		t.Skip("it needs the sandbox")
	}
	for retry := time.Tick(100 * time.Millisecond); ; <-retry {
		for place := range maxSandboxes {
			lock, err := lockFile(string(b), fmt.Sprint("sandbox-", place), syscall.LOCK_EX|syscall.LOCK_NB)
			if errors.Is(err, syscall.EWOULDBLOCK) {
				continue
			}
			Must(t, err)
			t.Cleanup(func() { _ = lock.Close() })
			return
		}
	}
}

// lockFile takes a lock that is shared between processes. Closing the file or exiting releases it.
func lockFile(dir, name string, how int) (*os.File, error) {
	locks := filepath.Join(dir, ".locks")
	if err := os.MkdirAll(locks, 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(locks, name))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), how); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return file, nil
}
