package sandbox

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	appslisters "k8s.io/client-go/listers/apps/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/endpointslice"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/platform/self"
)

// resolver does for webhooks what a Service and kube-proxy would. It resolves
// nothing else, so the API server dials only loopback.
type resolver struct {
	dir      string
	services *atomic.Pointer[services]
}

func (r *resolver) ResolveEndpoint(namespace, name string, port int32) (*url.URL, error) {
	if err := r.services.Load().check(namespace, name, port); err != nil {
		return nil, err
	}
	replicas, _ := filepath.Glob(filepath.Join(r.dir, "*"))
	rand.Shuffle(len(replicas), func(i, j int) { replicas[i], replicas[j] = replicas[j], replicas[i] })
	for _, replica := range replicas {
		if address, err := os.ReadFile(replica); err == nil && len(address) > 0 {
			return &url.URL{Scheme: "https", Host: string(address)}, nil
		}
	}
	return nil, fmt.Errorf("no endpoints available for service %q", name)
}

type services struct {
	services    corelisters.ServiceLister
	deployments appslisters.DeploymentLister
	configMaps  corelisters.ConfigMapLister
}

// check is nil if a Service exists and leads to the port that keelson is told to serve webhooks on.
func (s *services) check(namespace, name string, port int32) error {
	if s == nil {
		return errors.New("the sandbox is starting")
	}
	service, serviceErr := s.services.Services(namespace).Get(name)
	deployment, deploymentErr := s.deployments.Deployments(namespace).Get(self.Name)
	file, fileErr := s.configMaps.ConfigMaps(namespace).Get(self.Name)
	if err := errors.Join(serviceErr, deploymentErr, fileErr); err != nil {
		return fmt.Errorf("the sandbox routes only to keelson: %w", err)
	}
	cfg := struct{ Webhook config.Webhook }{Webhook: config.Default().Webhook}
	if err := yaml.Unmarshal([]byte(file.Data["config.yaml"]), &cfg); err != nil {
		return err
	}
	_, listening, _ := net.SplitHostPort(cfg.Webhook.BindAddress)
	template := &deployment.Spec.Template
	selects := len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(template.Labels))
	forwards := slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
		target, err := endpointslice.FindPort(&corev1.Pod{Spec: template.Spec}, &p)
		return p.Port == port && err == nil && strconv.Itoa(target) == listening
	})
	if !selects || !forwards {
		return fmt.Errorf("port %d of service %s does not lead to keelson's webhook port", port, name)
	}
	return nil
}
