package platform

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
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/keelson-io/keelson/config"
)

// webhookService is the Service in the manifest that leads to this server.
const webhookService = "keelson-webhook"

// webhooks serves admission on every replica. The manager starts it only if a
// module registers a handler.
type webhooks struct {
	webhook.Server // for its handler table; Start below does the serving
	cfg            *config.Configuration
	log            logr.Logger
	// kube is not fenced, since a follower needs the certificate too.
	kube         kubernetes.Interface
	certificates certificates

	needed   atomic.Bool
	injected Gate
}

func newWebhooks(cfg *config.Configuration, restConfig *rest.Config, log logr.Logger, clk clock.WithTicker) (*webhooks, error) {
	kube, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return nil, err
	}
	w := &webhooks{Server: webhook.NewServer(webhook.Options{WebhookMux: http.NewServeMux()}), cfg: cfg, log: log.WithName("webhooks"), kube: kube}
	w.certificates = &ownCertificates{namespace: cfg.Namespace, secrets: kube.CoreV1().Secrets(cfg.Namespace), log: w.log, clock: clk}
	if dir := cfg.Webhook.CertDir; dir != "" && len(cfg.Modules.WithWebhooks(true)) > 0 {
		mounted, err := certwatcher.New(filepath.Join(dir, corev1.TLSCertKey), filepath.Join(dir, corev1.TLSPrivateKeyKey))
		if err != nil {
			return nil, fmt.Errorf("webhook.certDir: %w", err)
		}
		w.certificates = mountedCertificates{mounted}
	}
	return w, nil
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
		Name:     "webhook",
		Server:   &http.Server{Handler: w.WebhookMux(), ReadHeaderTimeout: readHeaderTimeout},
		Listener: tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: w.certificates.GetCertificate}),
	}
	return server.Start(ctx)
}

// maintain polls rather than watches, so that its rights can be scoped by name.
func (w *webhooks) maintain(ctx context.Context) {
	for {
		pause, err := w.certificates.refresh(ctx, func(edit func([]byte) []byte) error { return w.publish(ctx, edit) })
		if err == nil {
			w.injected.Open()
		} else if pause = time.Second; ctx.Err() == nil {
			w.log.Error(err, "Cannot set up the webhooks; trying again")
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (w *webhooks) publish(ctx context.Context, editBundle func([]byte) []byte) (err error) {
	// Later, an empty registration is a newer replica switching the module off.
	starting := w.injected.Check(nil) != nil
	for _, module := range w.cfg.Modules.WithWebhooks(true) {
		err = errors.Join(err, editRegistrations(ctx, w.kube, module, func(r *registration) (err error) {
			if starting {
				err = r.restore()
			}
			r.editBundles(editBundle)
			return err
		}))
	}
	return err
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
