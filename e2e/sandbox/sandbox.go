// Package sandbox is a Kubernetes cluster in one process, with keelson beside it.
// It changes process-wide state, so a process can run only one.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	"github.com/keelson-io/keelson/e2e/sandbox/kubelet"
)

// Options describes a sandbox.
type Options struct {
	kubelet.Options
	// Dir gets the kubeconfig and the logs.
	Dir string
	// Config is keelson's configuration.
	Config *config.Configuration
	// Manifest installs keelson.
	Manifest []byte
	// Binary is keelson, and Replicas is how many of it to keep running.
	Binary   string
	Replicas int
	// CRDs is false to install none.
	CRDs bool
	// KubernetesVersion, such as 1.34, is emulated by the built-in API server.
	KubernetesVersion string
	// APIServer, if set, is a kube-apiserver binary of that version to run instead.
	APIServer string
}

// Cluster is a sandbox that is ready.
type Cluster struct {
	Admin      *rest.Config
	Kubeconfig string
}

// Run starts a sandbox, calls ready, and keeps it up until ctx ends.
func Run(ctx context.Context, opts Options, ready func(context.Context, Cluster) error) error {
	ws, err := openWorkspace(opts.Dir)
	if err != nil {
		return err
	}
	defer ws.close()
	// The cluster outlives ctx for as long as keelson takes to stop cleanly.
	life, end := context.WithCancelCause(context.WithoutCancel(ctx))
	var children sync.WaitGroup
	defer children.Wait()
	defer end(nil)
	ctx, stop := context.WithCancelCause(ctx)
	defer context.AfterFunc(life, func() { stop(context.Cause(life)) })()
	var replicas sync.WaitGroup
	defer replicas.Wait()
	defer stop(nil)

	s := &sandbox{Options: opts, ws: ws, life: life, fail: end, children: &children}
	cluster, err := s.start(ctx, &replicas)
	if err == nil {
		err = ready(ctx, cluster)
	}
	if err == nil {
		<-ctx.Done()
	}
	switch {
	case life.Err() != nil:
		return context.Cause(life)
	case ctx.Err() != nil:
		return nil
	default:
		return err
	}
}

type sandbox struct {
	Options
	ws *workspace
	// life lasts until the cluster's own parts are to stop. fail ends it early.
	life      context.Context
	fail      context.CancelCauseFunc
	children  *sync.WaitGroup
	installed atomic.Pointer[installed]
}

func (s *sandbox) start(ctx context.Context, replicas *sync.WaitGroup) (Cluster, error) {
	etcd, err := s.startEtcd(ctx)
	if err != nil {
		return Cluster{}, fmt.Errorf("start etcd: %w", err)
	}
	creds, err := s.startAPIServer(ctx, etcd)
	if err != nil {
		return Cluster{}, fmt.Errorf("start the API server: %w", err)
	}
	admin, err := creds.client("admin")
	if err != nil {
		return Cluster{}, err
	}
	if err := s.install(ctx, admin); err != nil {
		return Cluster{}, fmt.Errorf("install keelson: %w", err)
	}
	if err := s.startControllers(ctx, creds); err != nil {
		return Cluster{}, fmt.Errorf("start the controllers: %w", err)
	}
	for i := range s.Replicas {
		name := fmt.Sprint("keelson-", i)
		process, err := daemon.Start(ctx, s.Binary, s.Dir, name)
		if err != nil {
			return Cluster{}, err
		}
		replicas.Go(func() { s.supervise(ctx, name, process) })
	}
	cluster := Cluster{Admin: admin, Kubeconfig: filepath.Join(s.Dir, adminKubeconfig)}
	return cluster, writeKubeconfig(cluster.Kubeconfig, admin)
}

// supervise restarts a replica that ends, as its kubelet would.
func (s *sandbox) supervise(ctx context.Context, name string, process *daemon.Process) {
	for {
		select {
		case <-ctx.Done():
			if err := process.Stop(); err != nil {
				klog.ErrorS(err, "keelson did not stop cleanly", "replica", name)
			}
			return
		case <-process.Exited:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		var err error
		if process, err = daemon.Start(ctx, s.Binary, s.Dir, name); err != nil {
			if ctx.Err() == nil {
				s.fail(err)
			}
			return
		}
	}
}

// FindBinary looks for keelson beside this program.
func FindBinary() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	binary := filepath.Join(filepath.Dir(self), "keelson")
	if _, err := os.Stat(binary); errors.Is(err, os.ErrNotExist) {
		return "", fmt.Errorf("there is no keelson beside %s; build both with \"make build\", or pass --keelson", self)
	}
	return binary, nil
}
