package platform

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/keelson-io/keelson/config"
)

const (
	// webhookService is the Service in the manifest that leads to this server.
	webhookService = "keelson-webhook"
	// certificateCheck bounds how long a damaged Secret or CA bundle goes unrepaired.
	certificateCheck = 10 * time.Second
)

// webhooks serves admission on every replica. The manager starts it only if a
// module registers a handler.
type webhooks struct {
	webhook.Server // for its handler table; Start below does the serving
	cfg            *config.Configuration
	log            logr.Logger
	clock          clock.PassiveClock
	// kube is not fenced, since a follower needs the certificate too.
	kube kubernetes.Interface

	serving  atomic.Pointer[servingCert]
	needed   atomic.Bool
	injected Gate
}

func newWebhooks(cfg *config.Configuration, restConfig *rest.Config, log logr.Logger, clk clock.WithTicker) (*webhooks, error) {
	kube, err := kubernetes.NewForConfig(restConfig)
	return &webhooks{
		Server: webhook.NewServer(webhook.Options{WebhookMux: http.NewServeMux()}),
		cfg:    cfg, log: log.WithName("webhooks"), clock: clk, kube: kube,
	}, err
}

func (w *webhooks) Register(path string, hook http.Handler) {
	w.needed.Store(true)
	w.Server.Register(path, hook)
}

func (w *webhooks) ready(req *http.Request) error {
	if !w.needed.Load() {
		return nil
	}
	return w.injected.Check(req)
}

func (w *webhooks) Start(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", w.cfg.Webhook.BindAddress)
	if err != nil {
		return fmt.Errorf("webhook.bindAddress: %w", err)
	}
	go w.maintain(ctx)
	server := manager.Server{
		Name:   "webhook",
		Server: &http.Server{Handler: w.WebhookMux(), ReadHeaderTimeout: readHeaderTimeout},
		Listener: tls.NewListener(listener, &tls.Config{
			MinVersion: tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
				if serving := w.serving.Load(); serving != nil {
					return &serving.leaf, nil
				}
				return nil, errors.New("the webhook certificate is not made yet")
			},
		}),
	}
	return server.Start(ctx)
}

// maintain polls rather than watches, so that its rights can be scoped by name.
func (w *webhooks) maintain(ctx context.Context) {
	for {
		pause := certificateCheck
		if err := w.refresh(ctx); err == nil {
			w.injected.Open()
		} else if ctx.Err() == nil {
			w.log.Error(err, "Cannot set up the webhooks; trying again")
			pause = time.Second
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (w *webhooks) refresh(ctx context.Context) error {
	authority, err := w.authority(ctx)
	if err != nil {
		return fmt.Errorf("secret %s/%s: %w", w.cfg.Namespace, authoritySecret, err)
	}
	if err := w.serveUnder(authority); err != nil {
		return err
	}
	// Later, an empty registration is a newer replica switching the module off.
	starting := w.injected.Check(nil) != nil
	for _, module := range w.cfg.Modules.WithWebhooks(true) {
		if err := editRegistrations(ctx, w.kube, module, func(r *registration) error {
			if starting {
				if err := r.restore(); err != nil {
					return err
				}
			}
			return r.trust(authority.Cert)
		}); err != nil {
			return err
		}
	}
	return nil
}

// retireWebhooks empties the registrations of modules that are off, which would
// otherwise block the requests that they match.
func retireWebhooks(mgr manager.Manager, w *webhooks) error {
	return mgr.Add(EveryReplica(func(ctx context.Context) error {
		for _, module := range w.cfg.Modules.WithWebhooks(false) {
			_ = wait.PollUntilContextCancel(ctx, certificateCheck, true, func(ctx context.Context) (bool, error) {
				err := editRegistrations(ctx, w.kube, module, (*registration).retire)
				if err != nil && ctx.Err() == nil {
					w.log.Error(err, "Cannot empty the webhook registrations of a module that is off; trying again", "module", module)
				}
				return err == nil, nil
			})
		}
		return nil
	}))
}
