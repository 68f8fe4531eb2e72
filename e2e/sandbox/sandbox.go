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

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/e2e/sandbox/kubelet"
)

// Options describes a sandbox.
type Options struct {
	kubelet.Options
	// Dir gets the kubeconfig and the logs.
	Dir string
	// Config, unless nil, takes the place of the manifest's.
	Config *unstructured.Unstructured
	// Manifest installs keelson. With none, that is left to the user.
	Manifest []byte
	// Binary is the path of keelson, and Replicas is how many processes of it to keep running.
	Binary   string
	Replicas int
	// CRDs is false to install none.
	CRDs bool
	// Bare runs no controller and no kubelet, which would take CPU from a benchmark.
	Bare bool
	// StreamLists is false for an API server that sends lists only whole.
	StreamLists bool
	// PodGroups has the API server serve Kubernetes' own PodGroup.
	PodGroups bool
	// Restarts asks for restarts of the built-in API server.
	Restarts <-chan os.Signal
	// KubernetesVersion, such as 1.34, is emulated by the built-in API server.
	KubernetesVersion string
	// APIServer, if set, is a kube-apiserver binary of that version to run instead.
	APIServer string
	// RealNodes prepares the control plane for real kubelets, which the caller runs. The API server then
	// listens on knobs.ServiceAddress, which must be an address of this network namespace.
	RealNodes bool
	// Uniffle, if set, returns the runtime for Uniffle's pods, in place of the stand-in.
	Uniffle func(kubernetes.Interface) kubelet.Supervisor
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
	stopForwarding := context.AfterFunc(life, func() { stop(context.Cause(life)) })
	defer stopForwarding()
	replicas := &replicas{binary: opts.Binary, dir: opts.Dir, life: ctx, stops: map[types.UID]func(){}}
	defer replicas.running.Wait()
	defer stop(nil)

	s := &sandbox{Options: opts, ws: ws, life: life, fail: end, children: &children, replicas: replicas}
	cluster, err := s.start(ctx)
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
	// life is the context of the API server, the controllers and the kubelets. fail ends it early, with an error.
	life     context.Context
	fail     context.CancelCauseFunc
	children *sync.WaitGroup
	replicas *replicas
	services atomic.Pointer[services]
}

func (s *sandbox) start(ctx context.Context) (Cluster, error) {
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
	c, err := client.New(admin, client.Options{})
	if err != nil {
		return Cluster{}, err
	}
	s.replicas.admin = admin
	s.replicas.kube, err = kubernetes.NewForConfig(admin)
	if err != nil {
		return Cluster{}, err
	}
	deployment, err := s.install(ctx, c)
	if err != nil {
		return Cluster{}, fmt.Errorf("install keelson: %w", err)
	}
	if s.Bare {
		err = os.WriteFile(filepath.Join(s.Dir, knobs.EtcdFile), []byte(etcd), 0o600)
	} else {
		err = s.startControllers(ctx, creds)
	}
	if err != nil {
		return Cluster{}, fmt.Errorf("start the controllers: %w", err)
	}
	if deployment != nil {
		if err := s.standInForPods(ctx, c, deployment); err != nil {
			return Cluster{}, err
		}
	}
	cluster := Cluster{Admin: admin, Kubeconfig: filepath.Join(s.Dir, adminKubeconfig)}
	return cluster, writeKubeconfig(cluster.Kubeconfig, admin)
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
