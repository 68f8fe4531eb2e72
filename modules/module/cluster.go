package module

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/memory"
)

// Cluster is what a command works on: the cluster, read live with the user's own credentials, and keelson's configuration.
type Cluster struct {
	client.Client
	Discovery discovery.ServerVersionInterface
	// Mapper also knows the short names of kinds.
	Mapper meta.RESTMapper
	Config *config.Configuration
	// ConfigErr is why the installed configuration is invalid. Config then holds what could be read of it.
	ConfigErr error
	// StaleAfter is how far a report that others write may lag behind the cluster. Zero means that this is not checked.
	StaleAfter time.Duration

	core    rest.Interface
	trimmer *informers.PodTrimmer
	// buffers has a *bytes.Buffer for each page of pods in flight.
	buffers *sync.Pool
}

// Connect connects as the flags say, and reads the configuration. It also paces the garbage collector for reading a whole cluster.
func Connect(ctx context.Context, flags *kubeflags.Flags) (Cluster, error) {
	go memory.PaceForCommand(ctx)
	c, err := flags.Client()
	if err != nil {
		return Cluster{}, err
	}
	apis, err := flags.Discovery()
	if err != nil {
		return Cluster{}, err
	}
	mapper, err := flags.Mapper()
	if err != nil {
		return Cluster{}, err
	}
	restConfig, err := flags.RESTConfig()
	if err != nil {
		return Cluster{}, err
	}
	core, err := corev1client.NewForConfig(restConfig)
	if err != nil {
		return Cluster{}, err
	}
	cfg, err := flags.Config(ctx, c)
	cluster := Cluster{
		Client:    c,
		Discovery: apis,
		Mapper:    mapper,
		Config:    cfg,
		core:      core.RESTClient(),
		trimmer:   &informers.PodTrimmer{},
		buffers:   &sync.Pool{New: func() any { return &bytes.Buffer{} }},
	}
	// An invalid configuration must not keep anyone from looking at keelson, or from removing it.
	if invalid, ok := errors.AsType[*kubeflags.InstalledConfigError](err); ok {
		cluster.ConfigErr = invalid
		return cluster, nil
	}
	return cluster, err
}

// ListOptional finds nothing where the kind's CRD is absent.
func (c Cluster) ListOptional(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if err := c.List(ctx, list, options...); !meta.IsNoMatchError(err) {
		return err
	}
	return nil
}

// Lacks is true if the cluster is known not to serve the kind.
func (c Cluster) Lacks(kind schema.GroupVersionKind) bool {
	_, err := c.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	return meta.IsNoMatchError(err)
}

// Deployed finds the Deployments of a name, in any namespace, that are not scaled to 0.
func (c Cluster) Deployed(ctx context.Context, name string) (found []string, _ error) {
	var all appsv1.DeploymentList
	err := c.List(ctx, &all, client.MatchingFields{"metadata.name": name})
	for _, d := range all.Items {
		if ptr.Deref(d.Spec.Replicas, 1) > 0 {
			found = append(found, NameOf(&d))
		}
	}
	return found, err
}
