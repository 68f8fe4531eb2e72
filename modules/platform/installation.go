package platform

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Installation is keelson's own objects. An absent one has no UID.
type Installation struct {
	Deployment appsv1.Deployment
	Lease      coordinationv1.Lease
	// registrations goes by module.
	registrations map[string]*registrations
}

type registrations struct {
	mutating   admissionv1.MutatingWebhookConfiguration
	validating admissionv1.ValidatingWebhookConfiguration
}

// Installation reads them.
func (in Inspection) Installation(ctx context.Context) (*Installation, error) {
	found := &Installation{registrations: map[string]*registrations{}}
	get := func(namespace, name string, into client.Object) error {
		return client.IgnoreNotFound(in.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, into))
	}
	if err := get(in.Config.Namespace, Name, &found.Lease); err != nil {
		return nil, err
	}
	err := get(in.Config.Namespace, Name, &found.Deployment)
	for _, module := range slices.Concat(in.Config.Modules.WithWebhooks(true), in.Config.Modules.WithWebhooks(false)) {
		r := &registrations{}
		found.registrations[module] = r
		err = errors.Join(err, get("", registrationName(module), &r.mutating), get("", registrationName(module), &r.validating))
	}
	return found, err
}

// Leader is the host of the replica that holds the Lease, or empty.
func (i *Installation) Leader() string {
	spec := i.Lease.Spec
	if spec.RenewTime == nil || time.Since(spec.RenewTime.Time) > time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0))*time.Second {
		return ""
	}
	host, _, _ := strings.Cut(ptr.Deref(spec.HolderIdentity, ""), "_")
	return host
}

// Runs prefers the leader's own word to the file, which a flag or a rollout may be ahead of.
func (i *Installation) Runs(module string, in Inspection) bool {
	if said, ok := i.Lease.Labels[moduleLabel+module]; ok && i.Leader() != "" {
		return said == "true"
	}
	return slices.Contains(in.Config.Modules.Enabled(), module)
}

// CheckWebhooks finds registrations that do not match whether the module is on.
func (i *Installation) CheckWebhooks(module string, on bool, f *Findings) {
	r := i.registrations[module]
	if r == nil {
		return
	}
	switch hooks := r.validating.Webhooks; {
	case !on && len(hooks)+len(r.mutating.Webhooks) > 0:
		f.Alertf("its webhooks are still registered, and block requests; run keelson uninstall --modules %s", module)
	case on && len(hooks) == 0:
		f.Alertf("its webhooks are not registered, so nothing is guarded; apply the chart again")
	case on && len(hooks[0].ClientConfig.CABundle) == 0:
		f.Alertf("its webhooks have no CA bundle, so the API server cannot call them")
	}
}

// RemoveWebhooks plans to delete a module's registrations.
func (i *Installation) RemoveWebhooks(module string, in Inspection, plan *Removal) {
	r := i.registrations[module]
	if r != nil && r.mutating.UID != "" {
		plan.Delete(in, "MutatingWebhookConfiguration", &r.mutating)
	}
	if r != nil && r.validating.UID != "" {
		plan.Delete(in, "ValidatingWebhookConfiguration", &r.validating)
	}
}

// RemoveState plans to delete what the daemon made for itself, which no manifest holds.
func (i *Installation) RemoveState(ctx context.Context, in Inspection, plan *Removal) error {
	if i.Lease.UID != "" {
		plan.Delete(in, "Lease", &i.Lease)
	}
	secret := &corev1.Secret{}
	err := in.Get(ctx, client.ObjectKey{Namespace: in.Config.Namespace, Name: authoritySecret}, secret)
	if err == nil {
		plan.Delete(in, "Secret", secret)
	}
	return client.IgnoreNotFound(err)
}

// WebhookNamespace is where the registrations say that keelson runs, or empty.
func (i *Installation) WebhookNamespace() string {
	for _, r := range i.registrations {
		if hooks := r.validating.Webhooks; len(hooks) > 0 && hooks[0].ClientConfig.Service != nil {
			return hooks[0].ClientConfig.Service.Namespace
		}
	}
	return ""
}
