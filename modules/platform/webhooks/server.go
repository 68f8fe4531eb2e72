// Package webhooks serves the modules' admission webhooks on every replica, and keeps their certificates and configurations.
package webhooks

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/health"
	"github.com/keelson-io/keelson/modules/platform/pki"
)

const (
	// webhookService is the Service in the manifest that leads to this server.
	webhookService    = "keelson-webhook"
	readHeaderTimeout = 10 * time.Second
)

// Registry is where a module registers its handlers.
type Registry interface {
	Register(path string, handler http.Handler)
}

// Server serves admission. The manager starts it only if a module that is on has webhooks.
type Server struct {
	// Server is used for its table of handlers, which it gives metrics. Its own Start cannot listen on a port that the kernel picks.
	webhook.Server
	cfg *config.Configuration
	log logr.Logger
	// kube is not fenced, since a follower needs the certificate too.
	kube         clients.Unfenced
	certificates certificates
	health       *health.Registry

	// published names the modules whose webhook configurations have had our CA. Only maintain uses it.
	published sets.Set[string]
	ready     atomic.Bool
}

// NewServer returns a server that is not yet listening.
func NewServer(cfg *config.Configuration, kube clients.Unfenced, modules *health.Registry, log logr.Logger, clk clock.PassiveClock) (*Server, error) {
	s := &Server{
		Server:    webhook.NewServer(webhook.Options{WebhookMux: http.NewServeMux()}),
		cfg:       cfg,
		log:       log.WithName("webhooks"),
		kube:      kube,
		health:    modules,
		published: sets.New[string](),
	}
	dir := cfg.Webhook.CertDir
	if dir == "" || !s.Needed() {
		s.certificates = &ownCertificates{namespace: cfg.Namespace, secrets: kube.CoreV1().Secrets(cfg.Namespace), log: s.log, clock: clk}
		return s, nil
	}
	mounted, err := certwatcher.New(filepath.Join(dir, corev1.TLSCertKey), filepath.Join(dir, corev1.TLSPrivateKeyKey))
	if err != nil {
		return nil, fmt.Errorf("webhook.certDir: %w", err)
	}
	s.certificates = mountedCertificates{CertWatcher: mounted}
	return s, nil
}

// Needed reports whether a module that is on has webhooks.
func (s *Server) Needed() bool { return len(s.cfg.Modules.Enabled().WithWebhooks()) > 0 }

// Ready is a readiness check. It fails until the API server can call this replica.
func (s *Server) Ready(*http.Request) error {
	if s.Needed() && !s.ready.Load() {
		return errors.New("the certificate is not set up yet")
	}
	return nil
}

// MetricsCertificate returns the webhooks' certificate. With no webhooks there is no CA to share, and it is self-signed.
func (s *Server) MetricsCertificate() (func(*tls.ClientHelloInfo) (*tls.Certificate, error), error) {
	if s.Needed() {
		return s.certificates.GetCertificate, nil
	}
	authority, err := pki.NewAuthority("keelson-metrics", time.Now())
	if err != nil {
		return nil, err
	}
	serving, err := issueServing(authority, s.cfg.Namespace, time.Now())
	if err != nil {
		return nil, err
	}
	return func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &serving.leaf, nil }, nil
}

// Start implements manager.Runnable.
func (s *Server) Start(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.cfg.Webhook.BindAddress)
	if err != nil {
		return fmt.Errorf("webhook.bindAddress: %w", err)
	}
	go s.maintain(ctx)
	server := manager.Server{
		Name:     "webhook",
		Server:   &http.Server{Handler: s.WebhookMux(), ReadHeaderTimeout: readHeaderTimeout},
		Listener: tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.certificates.GetCertificate}),
	}
	return server.Start(ctx)
}

// maintain polls instead of watching, so that its RBAC permissions can be limited to objects of certain names.
func (s *Server) maintain(ctx context.Context) {
	for {
		pause, err := s.certificates.refresh(ctx, s.publish)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			s.log.Error(err, "Cannot set up the webhooks; trying again")
			pause = time.Second
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// publish makes the replica ready once each module's configurations have been set up, or the API server forbids that.
// That degrades the one module. Keeping the replica unready would stop the other modules' webhooks too.
func (s *Server) publish(ctx context.Context, edit bundleEdit) error {
	var errs []error
	settled := true
	for _, module := range s.cfg.Modules.Enabled().WithWebhooks() {
		err := s.publishFor(ctx, module.Name, edit)
		errs = append(errs, err)
		if err == nil || apierrors.IsForbidden(err) {
			s.health.Module(module.Name).SetProblem("webhooks", err)
		} else {
			settled = false
		}
	}
	if settled {
		s.ready.Store(true)
	}
	return errors.Join(errs...)
}

func (s *Server) publishFor(ctx context.Context, module string, edit bundleEdit) error {
	err := editConfigurations(ctx, s.kube, module, func(c *configuration) error {
		// Later on, an empty configuration means that a newer replica has switched the module off.
		if !s.published.Has(module) {
			if err := c.restore(); err != nil {
				return err
			}
		}
		c.editBundles(edit)
		return nil
	})
	if err == nil {
		s.published.Insert(module)
	}
	return err
}

// DisableUnused empties the webhook configurations of the modules that are off, which would block the requests that they match.
func (s *Server) DisableUnused(ctx context.Context) error {
	for _, module := range s.cfg.Modules.Disabled().WithWebhooks() {
		_ = wait.PollUntilContextCancel(ctx, certificateCheck, true, func(ctx context.Context) (bool, error) {
			err := editConfigurations(ctx, s.kube, module.Name, (*configuration).disable)
			if err != nil && ctx.Err() == nil {
				s.log.Error(err, "Cannot empty the webhook configurations of a module that is off; trying again", "module", module.Name)
			}
			return err == nil, nil
		})
	}
	return nil
}
