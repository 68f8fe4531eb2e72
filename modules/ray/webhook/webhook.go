// Package webhook serves the admission webhooks for RayClusters and for their pods.
package webhook

import (
	"go.uber.org/fx"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/modules/platform/actionlog"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/health"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/webhooks"
	"github.com/keelson-io/keelson/modules/ray/lookup"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// Params is what the webhooks need from fx.
type Params struct {
	fx.In

	Config    *settings.Config
	Lookups   lookup.Interface
	Cached    clients.Cached
	Live      clients.Live
	Informers *informers.View
	Webhooks  webhooks.Registry
	Health    *health.Module
	Actions   actionlog.Log
}

// Register registers the webhooks, which every replica serves.
func Register(p Params) {
	p.Informers.Watch(&admissionregistrationv1.MutatingWebhookConfiguration{}, &corev1.LimitRange{})

	clusters := &Clusters{Config: p.Config, Lookups: p.Lookups, Health: p.Health, Actions: p.Actions}
	pods := &Pods{Config: p.Config, Lookups: p.Lookups, Cache: p.Cached, Live: p.Live, Actions: p.Actions}
	for path, handler := range map[string]admission.HandlerFunc{
		"/mutate-ray-io-v1-raycluster":   clusters.Mutate,
		"/validate-ray-io-v1-raycluster": clusters.Validate,
		"/mutate-ray-pod":                pods.Mutate,
	} {
		p.Webhooks.Register(path, &admission.Webhook{Handler: handler})
	}
}

// patched admits an object with a patch, and records the change unless the request is a dry run.
func patched(
	actions actionlog.Log, req admission.Request, obj client.Object, p profile.Patch, reason string,
) admission.Response {
	if len(p) > 0 && !ptr.Deref(req.DryRun, false) {
		actions.Record(obj, "Mutate", reason, "operation", req.Operation)
	}
	return admission.Patched("", p...)
}
