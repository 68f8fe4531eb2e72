package ray

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/modules/platform"
)

// SetupRayClusterWebhookWithManager serves the mutating and the validating webhook.
func SetupRayClusterWebhookWithManager(mgr manager.Manager, cfg *KubeRayConfiguration) error {
	openShift, err := isOpenShift(mgr)
	if err != nil {
		return err
	}
	oauth := openShift && wantsOAuth(cfg)
	if oauth && cfg.OAuthProxyImage == "" {
		return errors.New("modules.ray.oauthProxyImage is required to publish on OpenShift, unless rayDashboardOAuthEnabled is false")
	}
	server, around := mgr.GetWebhookServer(), apiSurroundings{&definition{cache: mgr.GetCache(), live: mgr.GetAPIReader()}}
	server.Register("/mutate-ray-io-v1-raycluster", &admission.Webhook{Handler: admitter{cfg, around, oauth, false}})
	server.Register("/validate-ray-io-v1-raycluster", &admission.Webhook{Handler: admitter{cfg, around, oauth, true}})
	_, err = platform.Informer(context.Background(), mgr, &registrationv1.MutatingWebhookConfiguration{})
	return err
}

func wantsOAuth(cfg *KubeRayConfiguration) bool {
	return cfg.RayDashboardOAuthEnabled && cfg.IngressDomain != ""
}

func selects(cfg *KubeRayConfiguration, namespace string) bool {
	return len(cfg.Namespaces) == 0 || slices.Contains(cfg.Namespaces, namespace)
}

func enforces(cfg *KubeRayConfiguration, namespace string) bool {
	return selects(cfg, namespace) && !slices.Contains(cfg.WarnNamespaces, namespace)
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
	var old *rayv1.RayCluster
	cluster := &rayv1.RayCluster{}
	err := json.Unmarshal(req.Object.Raw, cluster)
	if req.Operation == admissionv1.Update {
		err = errors.Join(err, json.Unmarshal(req.OldObject.Raw, &old))
	}
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	switch cluster.Namespace = req.Namespace; {
	case old != nil && cluster.DeletionTimestamp != nil:
		return admission.Allowed("")
	case old != nil:
		return a.update(req, cluster, old)
	case runsElsewhere(cluster) || !selects(a.cfg, req.Namespace):
		return admission.Allowed("")
	}
	keepsToken, crdErr := a.around.keepsToken(ctx)
	other, err := a.around.codeFlare(ctx)
	if err = errors.Join(err, crdErr); err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	prof := decideProfile(cluster, a.cfg, a.oauth, keepsToken && !olderVersion(req))
	switch {
	case other.inCharge:
		return admission.Allowed("").WithWarnings(other.String())
	case enforces(a.cfg, req.Namespace):
		return a.create(ctx, req, cluster, prof)
	case a.validating:
		return admission.Allowed("")
	}
	would := fmt.Sprintf("give it NetworkPolicies, auth %q and TLS %q", prof.Auth, prof.TLS)
	if verdict := a.create(ctx, req, cluster, prof); !verdict.Allowed {
		would = "refuse it: " + verdict.Result.Message
	}
	return admission.Allowed("").WithWarnings("this cluster is not protected. Once keelson enforces in this namespace, it will " + would)
}

func (a admitter) create(ctx context.Context, req admission.Request, cluster *rayv1.RayCluster, prof profile) admission.Response {
	// The API server would pick the name only later, and ours derive from it.
	var naming patch
	if cluster.Name == "" && cluster.GenerateName != "" {
		cluster.Name = names.SimpleNameGenerator.GenerateName(cluster.GenerateName)
		set(&naming, "/metadata/name", cluster.Name)
	}
	if errs := checkNew(cluster, prof, a.cfg); len(errs) > 0 {
		return platform.Invalid(req, errs)
	}
	token := prof.Auth == authToken
	if a.validating {
		warnings := advice(cluster, prof, a.oauth)
		if token && !utils.IsK8sAuthEnabled(cluster.Spec.AuthOptions) && a.around.tokenBlocked(ctx, cluster) {
			warnings = append(warnings, fmt.Sprintf("Secret %s has no key %s, so the pods cannot start; add it, or name another in spec.authOptions.secretName",
				tokenSecretName(cluster), utils.RAY_AUTH_TOKEN_SECRET_KEY))
		}
		return a.verify(cluster, prof, token).WithWarnings(warnings...)
	}
	return admission.Patched("", append(mutate(cluster, nil, prof, token, a.cfg), naming...)...)
}

func (a admitter) update(req admission.Request, cluster, old *rayv1.RayCluster) admission.Response {
	prof, ours := storedProfile(old)
	switch {
	case runsElsewhere(old) != runsElsewhere(cluster) && (ours || enforces(a.cfg, req.Namespace)):
		// KubeRay's own rule does not run when the field is added or removed.
		return platform.Invalid(req, field.ErrorList{field.Forbidden(field.NewPath("spec", "managedBy"), "it is fixed when the cluster is created")})
	case !ours || runsElsewhere(cluster):
		return admission.Allowed("")
	case prof.Auth == authToken && olderVersion(req):
		return admission.Denied("a write through ray.io/" + req.RequestKind.Version + " would drop spec.authOptions; use ray.io/v1")
	}
	token, errs := hasToken(old, prof), checkShape(cluster)
	if len(errs) == 0 {
		errs = append(checkProfile(cluster, prof, token), checkChange(cluster, old, prof)...)
	}
	switch {
	case len(errs) > 0:
		return platform.Invalid(req, errs)
	case a.validating:
		return a.verify(cluster, prof, token)
	default:
		return admission.Patched("", mutate(cluster, old, prof, token, a.cfg)...)
	}
}

func (a admitter) verify(cluster *rayv1.RayCluster, prof profile, token bool) admission.Response {
	// Other webhooks may rightly adjust our containers, such as to use a mirror.
	if p := mutate(cluster, cluster, prof, token, a.cfg); len(p) > 0 {
		return admission.Denied("keelson's protection is missing or was changed at " + p[0].Path)
	}
	return admission.Allowed("")
}
