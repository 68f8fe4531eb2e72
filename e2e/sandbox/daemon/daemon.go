// Package daemon runs the keelson binary against a sandbox, as its pod would.
package daemon

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Files in a sandbox's directory.
const (
	// Kubeconfig has the permissions of keelson's ServiceAccount, and no more.
	Kubeconfig = "keelson.kubeconfig"
	// Launches is a directory with the files that replicas mount.
	Launches = "mounts"
	// Endpoints is a directory with the webhook address of each ready replica.
	Endpoints = "endpoints"
)

// Process is one replica.
type Process struct {
	cmd      *exec.Cmd
	endpoint string
	// Log is the path of the replica's log.
	Log string
	// Exited is closed when the process has ended.
	Exited chan struct{}
	err    error

	mu        sync.Mutex
	addresses map[string]string
}

// Start returns once the replica is ready. Only the addresses differ from the pod's, unless args say more.
func (l Launch) Start(ctx context.Context, binary, dir, name string, args ...string) (*Process, error) {
	const anyPort = "127.0.0.1:0"
	p := &Process{
		endpoint:  filepath.Join(dir, Endpoints, name),
		Log:       filepath.Join(dir, name+".log"),
		Exited:    make(chan struct{}),
		addresses: map[string]string{},
	}
	// The process outlives ctx, which only bounds the wait.
	p.cmd = l.Command(context.WithoutCancel(ctx), binary, slices.Concat([]string{
		"--metrics-bind-address", anyPort,
		"--health-probe-bind-address", anyPort,
		"--webhook-bind-address", anyPort,
	}, args)...)
	if err := p.launch(); err != nil {
		return nil, err
	}
	if err := p.publishWhenReady(ctx, filepath.Join(dir, name+".pid")); err != nil {
		p.Kill()
		log, _ := os.ReadFile(p.Log)
		return nil, fmt.Errorf("keelson did not become ready: %w; the end of %s:\n%s", err, p.Log, log[max(0, len(log)-2000):])
	}
	return p, nil
}

// publishWhenReady waits until the replica is ready, adds it to the webhooks' Service, and writes its process ID.
func (p *Process) publishWhenReady(ctx context.Context, pidFile string) error {
	if err := wait.PollUntilContextTimeout(ctx, 25*time.Millisecond, 2*time.Minute, true, p.ready); err != nil {
		return err
	}
	if address := p.Address("webhook"); address != "" {
		if err := os.WriteFile(p.endpoint, []byte(address), 0o600); err != nil {
			return err
		}
	}
	return os.WriteFile(pidFile, []byte(strconv.Itoa(p.PID())), 0o600)
}

func (p *Process) launch() error {
	log, err := os.OpenFile(p.Log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	output, err := p.cmd.StderrPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		_ = log.Close()
		return err
	}
	go func() {
		p.readAddresses(io.TeeReader(output, log))
		p.err = p.cmd.Wait()
		_ = log.Close()
		p.Withdraw()
		close(p.Exited)
	}()
	return nil
}

// readAddresses learns the ports from the log. Picking free ones first would be a race.
func (p *Process) readAddresses(output io.Reader) {
	// This fits both of the log's formats.
	announcement := regexp.MustCompile(`"starting server".*name"?[:=]"?(metrics|webhook|health probe).*addr"?[:=]"?([0-9.:]+)`)
	lines := bufio.NewReader(output)
	for {
		line, err := lines.ReadString('\n')
		if match := announcement.FindStringSubmatch(line); match != nil {
			p.mu.Lock()
			p.addresses[match[1]] = match[2]
			p.mu.Unlock()
		}
		if err != nil {
			return
		}
	}
}

// Address is where the server named "metrics", "health probe" or "webhook" listens.
func (p *Process) Address(server string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.addresses[server]
}

// PID is the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

func (p *Process) ready(ctx context.Context) (bool, error) {
	select {
	case <-p.Exited:
		return false, fmt.Errorf("it exited: %w", p.err)
	default:
	}
	address := p.Address("health probe")
	if address == "" {
		return false, nil
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/readyz", nil)
	if err != nil {
		return false, err
	}
	return answersOK(req), nil
}

func answersOK(req *http.Request) bool {
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// Withdraw takes the replica out of the webhooks' Service.
func (p *Process) Withdraw() { _ = os.Remove(p.endpoint) }

// Signal sends a signal, such as SIGSTOP.
func (p *Process) Signal(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

// Stop sends SIGTERM and returns how the process ended.
func (p *Process) Stop() error {
	p.Withdraw()
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.Exited:
		return p.err
	case <-time.After(35 * time.Second):
		p.Kill()
		return errors.New("keelson ignored SIGTERM, and was killed")
	}
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.Exited
}
