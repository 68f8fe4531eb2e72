package ray

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/webhooks"
)

// SetupRayClusterWebhookWithManager serves the mutating and the validating webhook.
func SetupRayClusterWebhookWithManager(server webhooks.Registry, view *informers.View, live clients.Live, kube clients.Fenced, cfg *KubeRayConfiguration) error {
	openShift, err := servesRoutes(kube.Discovery())
	if err != nil {
		return err
	}
	oauth := openShift && wantsOAuth(cfg)
	if oauth && cfg.OAuthProxyImage == "" {
		return errors.New("modules.ray.oauthProxyImage is required to publish on OpenShift, unless rayDashboardOAuthEnabled is false")
	}
	around := newSurroundings(view, live)
	server.Register("/mutate-ray-io-v1-raycluster", &admission.Webhook{Handler: admitter{cfg: cfg, around: around, oauth: oauth}})
	server.Register("/validate-ray-io-v1-raycluster", &admission.Webhook{Handler: admitter{cfg: cfg, around: around, oauth: oauth, validating: true}})
	server.Register("/mutate-ray-pod", &admission.Webhook{Handler: podAdmitter{cfg: cfg, cache: view, live: live, around: around}})
	view.Watch(&registrationv1.MutatingWebhookConfiguration{}, &corev1.LimitRange{})
	return nil
}

// olderVersion is true for a request through v1alpha1, which has no authOptions.
func olderVersion(req admission.Request) bool {
	return req.RequestKind != nil && req.RequestKind.Version != rayv1.GroupVersion.Version
}

// admitter is either webhook. The validating one runs after every mutating one, and so catches one that undid ours.
type admitter struct {
	cfg               *KubeRayConfiguration
	around            surroundings
	oauth, validating bool
}

func (a admitter) Handle(ctx context.Context, req admission.Request) admission.Response {
	decoded, err := webhooks.Decode[rayv1.RayCluster](req)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if len(decoded.NewFaults) > 0 {
		return webhooks.Invalid(req, decoded.NewFaults)
	}
	cluster, old := decoded.Object, decoded.Old
	cluster.Namespace = req.Namespace
	switch earlier, mutated := storedProfile(cluster); {
	case old != nil && cluster.DeletionTimestamp != nil:
		return admission.Allowed("")
	case old != nil:
		old.Namespace = req.Namespace
		return a.update(ctx, req, cluster, old)
	case !selects(a.cfg, req.Namespace):
		return admission.Allowed("")
	case runsElsewhere(cluster) && mutated && !a.validating:
		return admission.Patched("", withdraw(cluster, earlier, a.cfg)...)
	case runsElsewhere(cluster):
		return admission.Allowed("")
	}
	crd, crdErr := a.around.crdFields(ctx)
	other, err := a.around.codeFlare(ctx)
	if err = errors.Join(err, crdErr); err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	if olderVersion(req) {
		crd = crdFields{}
	}
	prof := decideProfile(cluster, a.cfg, a.oauth, crd)
	switch {
	case other.inCharge:
		return admission.Allowed("").WithWarnings(other.String())
	case enforces(a.cfg, req.Namespace):
		return a.create(ctx, req, cluster, prof)
	case a.validating:
		return admission.Allowed("")
	default:
		return admission.Allowed("").WithWarnings(notEnforced(cluster, prof, a.cfg))
	}
}

// notEnforced is the warning for a cluster in one of warnNamespaces.
func notEnforced(cluster *rayv1.RayCluster, prof profile, cfg *KubeRayConfiguration) string {
	would := fmt.Sprintf("give it NetworkPolicies, auth %q and TLS %q", prof.Auth, prof.TLS)
	named := cluster.DeepCopy()
	named.Name = cmp.Or(cluster.Name, names.SimpleNameGenerator.GenerateName(cluster.GenerateName))
	if errs := checkNew(named, prof, cfg); len(errs) > 0 {
		would = "refuse it: " + errs.ToAggregate().Error()
	}
	return "this cluster is not protected. Once keelson enforces in this namespace, it will " + would
}

func (a admitter) create(ctx context.Context, req admission.Request, cluster *rayv1.RayCluster, prof profile) admission.Response {
	// The API server would pick the name only later, and ours derive from it.
	var naming patch
	if cluster.Name == "" && cluster.GenerateName != "" {
		cluster.Name = names.SimpleNameGenerator.GenerateName(cluster.GenerateName)
		set(&naming, "/metadata/name", cluster.Name)
	}
	if errs := checkNew(cluster, prof, a.cfg); len(errs) > 0 {
		return webhooks.Invalid(req, errs)
	}
	token := prof.Auth == authToken
	if a.validating {
		return a.verify(cluster, prof, token).WithWarnings(advice(ctx, cluster, prof, a.cfg, a.around, a.oauth)...)
	}
	return a.mutate(ctx, injector{cluster: cluster, prof: prof, cfg: a.cfg}, token, naming)
}

func (a admitter) update(ctx context.Context, req admission.Request, cluster, old *rayv1.RayCluster) admission.Response {
	prof, ours := storedProfile(old)
	switch {
	case runsElsewhere(old) != runsElsewhere(cluster) && (ours || enforces(a.cfg, req.Namespace)):
		// KubeRay's own rule does not run when the field is added or removed.
		return webhooks.Invalid(req, field.ErrorList{field.Forbidden(field.NewPath("spec", "managedBy"), "it is fixed when the cluster is created")})
	case !ours || runsElsewhere(cluster):
		return admission.Allowed("")
	case prof.Auth == authToken && olderVersion(req):
		return admission.Denied("a write through ray.io/" + req.RequestKind.Version + " would drop spec.authOptions; use ray.io/v1")
	}
	token, errs := hasToken(old, prof), checkShape(cluster)
	if len(errs) == 0 {
		errs = append(checkProfile(cluster, prof, token), checkChange(cluster, old, prof)...)
	}
	if len(errs) > 0 {
		return webhooks.Invalid(req, errs)
	}
	// This is the one part of a profile that can change, and only this way. It protects the same.
	if proposed, _ := storedProfile(cluster); proposed.InPods && survivesTemplateChange(cluster) {
		prof.InPods = true
	}
	if !a.validating {
		return a.mutate(ctx, injector{cluster: cluster, old: old, prof: prof, cfg: a.cfg}, token, nil)
	}
	verdict := a.verify(cluster, prof, token)
	if cluster.Spec.RayVersion != old.Spec.RayVersion || imageVersion(cluster) != imageVersion(old) {
		return verdict.WithWarnings(advice(ctx, cluster, prof, a.cfg, a.around, a.oauth)...)
	}
	return verdict
}

func (a admitter) mutate(ctx context.Context, in injector, token bool, more patch) admission.Response {
	var err error
	if in.limits, err = a.around.limitRanges(ctx, in.cluster.Namespace); err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	p := in.spec(token)
	// A stored proxy may be the only record of its image.
	needsStoredProxy := in.prof.Auth == authOAuth && a.cfg.OAuthProxyImage == ""
	mayChange := in.old == nil || survivesTemplateChange(in.cluster) && !needsStoredProxy
	if !in.prof.InPods && mayChange && needsPodInjection(in.cluster, p, a.cfg) {
		in.prof.InPods = true
		p = in.spec(token)
	}
	return admission.Patched("", append(p, more...)...)
}

func (a admitter) verify(cluster *rayv1.RayCluster, prof profile, token bool) admission.Response {
	// Other webhooks may rightly adjust our containers, such as to use a mirror.
	if p := (injector{cluster: cluster, old: cluster, prof: prof, cfg: a.cfg}).spec(token); len(p) > 0 {
		return admission.Denied("keelson's protection is missing or was changed at " + p[0].Path)
	}
	return admission.Allowed("")
}
