package lookup

import (
	"context"
	"errors"
	"fmt"
	"time"

	routev1 "github.com/openshift/api/route/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/keelson-io/keelson/modules/platform/health"
)

const (
	discoveryTimeout = 10 * time.Second
	discoveryRetry   = time.Second
)

// Discovery is the part of client-go's discovery client that OpenShift uses.
type Discovery interface {
	ServerResourcesForGroupVersionWithContext(ctx context.Context, groupVersion string) (*metav1.APIResourceList, error)
}

// OpenShift finds out, once for the life of the process, whether the cluster serves OpenShift's Route API.
type OpenShift struct {
	discovery Discovery
	health    *health.Module
	started   func()
	onDetect  []func() error

	// known is closed once detected is set.
	known    chan struct{}
	detected bool
}

// NewOpenShift returns a detector that keeps the replica unready until Run has an answer or has failed.
func NewOpenShift(discovery Discovery, moduleHealth *health.Module) *OpenShift {
	return &OpenShift{
		discovery: discovery,
		health:    moduleHealth,
		started:   moduleHealth.BeginStarting(),
		known:     make(chan struct{}),
	}
}

// OnDetect adds a function that runs if the cluster is OpenShift, before Detected says so. Call it before Run.
// An error of the function degrades the module until keelson restarts.
func (o *OpenShift) OnDetect(prepare func() error) {
	o.onDetect = append(o.onDetect, prepare)
}

// Detected reports whether the cluster is OpenShift. It fails until that is known.
func (o *OpenShift) Detected() (bool, error) {
	select {
	case <-o.known:
		return o.detected, nil
	default:
		return false, errors.New("it is not yet known whether this is OpenShift")
	}
}

// Run asks until it has an answer, and the module is degraded meanwhile. A failure never counts as plain Kubernetes,
// because the profile that a new cluster would then get is permanent.
func (o *OpenShift) Run(ctx context.Context) error {
	const problemKey = "OpenShift discovery"
	// The only error is the end of the context, which is a normal stop.
	_ = wait.PollUntilContextCancel(ctx, discoveryRetry, true, func(ctx context.Context) (done bool, _ error) {
		detected, err := o.servesRoutes(ctx)
		if err == nil {
			o.publish(detected)
		}
		o.health.SetProblem(problemKey, err)
		return err == nil, nil
	})
	return nil
}

func (o *OpenShift) publish(detected bool) {
	if detected {
		var errs []error
		for _, prepare := range o.onDetect {
			errs = append(errs, prepare())
		}
		o.health.SetProblem("OpenShift setup", errors.Join(errs...))
	}
	o.detected = detected
	close(o.known)
	o.started()
}

func (o *OpenShift) servesRoutes(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	_, err := o.discovery.ServerResourcesForGroupVersionWithContext(ctx, routev1.GroupVersion.String())
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("cannot find out whether this is OpenShift, as discovery of %s fails: %w",
			routev1.GroupVersion, err)
	}
	return true, nil
}
