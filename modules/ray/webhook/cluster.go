package webhook

import (
	"context"
	"fmt"
	"net/http"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/modules/platform/actionlog"
	"github.com/keelson-io/keelson/modules/platform/health"
	"github.com/keelson-io/keelson/modules/platform/lenient"
	"github.com/keelson-io/keelson/modules/platform/webhooks"
	"github.com/keelson-io/keelson/modules/ray/lookup"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// Clusters handles the admission of RayClusters.
type Clusters struct {
	Config  *settings.Config
	Lookups lookup.Interface
	Health  *health.Module
	Actions actionlog.Log
}

// phase says which webhook was called. Both make the same checks, and differ only in their last step.
type phase int

const (
	mutating phase = iota
	validating
)

// request is an admission request with its objects decoded.
type request struct {
	admission.Request
	phase   phase
	cluster *rayv1.RayCluster
	// old is nil unless the request is an update.
	old *rayv1.RayCluster
}

// usesOldAPIVersion is true for a request through v1alpha1, which has no spec.authOptions.
func (r request) usesOldAPIVersion() bool {
	return r.RequestKind != nil && r.RequestKind.Version != rayv1.GroupVersion.Version
}

// Mutate adds the protection to a new cluster, and restores what an update removes.
func (c *Clusters) Mutate(ctx context.Context, req admission.Request) admission.Response {
	return c.handle(ctx, req, mutating)
}

// Validate runs after every mutating webhook, and so catches one that has undone the protection.
func (c *Clusters) Validate(ctx context.Context, req admission.Request) admission.Response {
	return c.handle(ctx, req, validating)
}

func (c *Clusters) handle(ctx context.Context, raw admission.Request, webhook phase) admission.Response {
	decoded, err := webhooks.Decode[rayv1.RayCluster](raw)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	req := request{Request: raw, phase: webhook, cluster: decoded.Object, old: decoded.Old}
	if req.old != nil && req.cluster.DeletionTimestamp != nil {
		return admission.Allowed("")
	}
	if len(decoded.NewFaults) > 0 {
		return webhooks.Invalid(raw, decoded.NewFaults)
	}
	// The decoder notes a fault in an annotation that exists only in memory. If that is the only annotation, the
	// real object has no annotations field, and a patch must create it.
	if lenient.Fault(req.cluster) != nil && len(req.cluster.Annotations) == 1 {
		req.cluster.Annotations = nil
	}
	req.cluster.Namespace = req.Namespace
	if req.old == nil {
		return c.create(ctx, req)
	}
	req.old.Namespace = req.Namespace
	return c.update(ctx, req)
}

func (c *Clusters) create(ctx context.Context, req request) admission.Response {
	if !c.Config.Selects(req.Namespace) {
		return admission.Allowed("")
	}
	if profile.ManagedByMultiKueue(req.cluster) {
		return c.leaveToMultiKueue(req)
	}
	codeFlare, codeFlareErr := c.Lookups.CodeFlare(ctx)
	if codeFlare.InCharge {
		return admission.Allowed("").WithWarnings(codeFlare.String())
	}
	if !c.Config.Enforces(req.Namespace) {
		return c.warnOnly(ctx, req)
	}
	// A degraded module may be unable to make the cluster's NetworkPolicies or its CA.
	if reason := c.Health.Degraded(); reason != nil {
		return admission.Errored(http.StatusServiceUnavailable,
			fmt.Errorf("keelson cannot protect a new RayCluster while its ray module is degraded: %w", reason))
	}
	if codeFlareErr != nil {
		return admission.Errored(http.StatusInternalServerError, codeFlareErr)
	}
	return c.protectNew(ctx, req)
}

func (c *Clusters) leaveToMultiKueue(req request) admission.Response {
	prof, alreadyMutated := profile.Stored(req.cluster)
	if !alreadyMutated || req.phase == validating {
		return admission.Allowed("")
	}
	p := profile.UndoPatch(req.cluster, prof, c.Config)
	return patched(c.Actions, req.Request, req.cluster, p, "to remove the protection, as MultiKueue runs the cluster elsewhere")
}

// warnOnly admits a cluster in one of warnNamespaces as it is.
func (c *Clusters) warnOnly(ctx context.Context, req request) admission.Response {
	if req.phase == validating {
		return admission.Allowed("")
	}
	available, err := c.capabilities(ctx, req)
	if err != nil {
		return admission.Allowed("").WithWarnings("this cluster is not protected, as keelson only warns in this namespace")
	}
	return admission.Allowed("").WithWarnings(profile.NotEnforcedWarning(req.cluster, c.Config, available))
}

func (c *Clusters) capabilities(ctx context.Context, req request) (profile.Capabilities, error) {
	available, err := lookup.Capabilities(ctx, c.Lookups, c.Config)
	if req.usesOldAPIVersion() {
		available.CRD = profile.CRDFields{}
	}
	return available, err
}

func (c *Clusters) protectNew(ctx context.Context, req request) admission.Response {
	available, err := c.capabilities(ctx, req)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	cluster := req.cluster
	prof := profile.Decide(cluster, c.Config, available)

	// The API server would generate the name only after admission, but the patch has names that derive from it.
	var naming profile.Patch
	if cluster.Name == "" && cluster.GenerateName != "" {
		cluster.Name = names.SimpleNameGenerator.GenerateName(cluster.GenerateName)
		naming.SetName(cluster.Name)
	}
	if errs := profile.ValidateCreate(cluster, prof, c.Config); len(errs) > 0 {
		return webhooks.Invalid(req.Request, errs)
	}
	if req.phase == mutating {
		return c.inject(ctx, req, prof, naming)
	}
	return c.verify(req, prof).WithWarnings(lookup.Warnings(ctx, c.Lookups, cluster, prof, c.Config)...)
}

// update works whether or not the module is degraded, because it decides nothing anew.
func (c *Clusters) update(ctx context.Context, req request) admission.Response {
	stored, protected := profile.Stored(req.old)
	// KubeRay's own rule against a change of managedBy does not run when the field is added or removed.
	movesCluster := profile.ManagedByMultiKueue(req.old) != profile.ManagedByMultiKueue(req.cluster)
	if movesCluster && (protected || c.Config.Enforces(req.Namespace)) {
		forbidden := field.Forbidden(field.NewPath("spec", "managedBy"), "it is fixed when the cluster is created")
		return webhooks.Invalid(req.Request, field.ErrorList{forbidden})
	}
	if !protected || profile.ManagedByMultiKueue(req.cluster) {
		return admission.Allowed("")
	}
	if stored.Auth == profile.AuthToken && req.usesOldAPIVersion() {
		version := req.RequestKind.Version
		return admission.Denied("a write through ray.io/" + version + " would drop spec.authOptions; use ray.io/v1")
	}
	if errs := profile.ValidateUpdate(req.cluster, req.old, stored); len(errs) > 0 {
		return webhooks.Invalid(req.Request, errs)
	}

	prof := profile.AfterUpdate(req.cluster, stored)
	if req.phase == mutating {
		return c.inject(ctx, req, prof, nil)
	}
	response := c.verify(req, prof)
	if profile.VersionChanged(req.cluster, req.old) {
		return response.WithWarnings(lookup.Warnings(ctx, c.Lookups, req.cluster, prof, c.Config)...)
	}
	return response
}

// inject is the last step of the mutating webhook.
func (c *Clusters) inject(ctx context.Context, req request, prof profile.Profile, naming profile.Patch) admission.Response {
	limitRanges, err := c.Lookups.LimitRanges(ctx, req.Namespace)
	// An existing cluster must stay editable while the module is degraded. It is protected all the same.
	if err != nil && req.old == nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	injector := profile.Injector{Cluster: req.cluster, Old: req.old, Profile: prof, Config: c.Config, LimitRanges: limitRanges}
	p := append(injector.ClusterPatch(), naming...)

	reason := fmt.Sprintf("to protect it with auth %s and TLS %s", prof.Auth, prof.TLS)
	if req.old != nil {
		reason = "to keep its protection through an update"
	}
	return patched(c.Actions, req.Request, req.cluster, p, reason)
}

// verify is the last step of the validating webhook.
func (c *Clusters) verify(req request, prof profile.Profile) admission.Response {
	injector := profile.Injector{Cluster: req.cluster, Old: req.old, Profile: prof, Config: c.Config}
	if missing := injector.Missing(); len(missing) > 0 {
		return admission.Denied("keelson's protection is missing or was changed at " + missing[0].Path)
	}
	return admission.Allowed("")
}
