package ray

import (
	"context"
	"net/http"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/modules/platform"
)

// SetupRayClusterWebhookWithManager serves the mutating and the validating webhook.
func SetupRayClusterWebhookWithManager(mgr manager.Manager, cfg *KubeRayConfiguration) error {
	server := mgr.GetWebhookServer()
	server.Register("/mutate-ray-io-v1-raycluster", &admission.Webhook{Handler: admitter{cfg, review.mutate}})
	server.Register("/validate-ray-io-v1-raycluster", &admission.Webhook{Handler: admitter{cfg, review.validate}})
	return nil
}

// admitter does what both webhooks have in common, and then calls verdict.
type admitter struct {
	cfg     *KubeRayConfiguration
	verdict func(review) admission.Response
}

// review is a well-formed cluster that keelson protects.
type review struct {
	cfg          *KubeRayConfiguration
	cluster, old *rayv1.RayCluster // old is nil on creation
	profile      profile
	warnings     []string
	named        bool // whether the name is our choice
}

func (a admitter) Handle(_ context.Context, req admission.Request) admission.Response {
	r := review{cfg: a.cfg, cluster: &rayv1.RayCluster{}}
	if err := json.Unmarshal(req.Object.Raw, r.cluster); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	r.cluster.Namespace = req.Namespace
	if runsElsewhere(r.cluster) || r.cluster.DeletionTimestamp != nil && req.Operation == admissionv1.Update {
		return admission.Allowed("")
	}
	if req.Operation == admissionv1.Update {
		r.old = &rayv1.RayCluster{}
		if err := json.Unmarshal(req.OldObject.Raw, r.old); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		var ours bool
		if r.profile, ours = storedProfile(r.old); !ours {
			return admission.Allowed("")
		}
	}
	// The API server would pick the name only later, and ours derive from it.
	if r.named = r.cluster.Name == "" && r.cluster.GenerateName != ""; r.named {
		r.cluster.Name = names.SimpleNameGenerator.GenerateName(r.cluster.GenerateName)
	}
	if errs := checkShape(r.cluster); len(errs) > 0 {
		return platform.Invalid(req, errs)
	}
	if r.old == nil {
		r.profile, r.warnings = decideProfile(r.cluster, a.cfg)
	}
	if errs := checkProfile(r.cluster, r.profile); len(errs) > 0 {
		return platform.Invalid(req, errs)
	}
	return a.verdict(r)
}

func (r review) mutate() admission.Response {
	p := mutate(r.cluster, r.old, r.profile, r.cfg)
	if r.named {
		set(&p, "/metadata/name", r.cluster.Name)
	}
	return admission.Patched("", p...)
}

// validate runs after every mutating webhook, and so catches one that undid ours.
func (r review) validate() admission.Response {
	// Other webhooks may rightly adjust our container, such as to use a mirror.
	if p := mutate(r.cluster, r.cluster, r.profile, r.cfg); len(p) > 0 {
		return admission.Denied("keelson's protection is missing or was changed at " + p[0].Path)
	}
	return admission.Allowed("").WithWarnings(r.warnings...)
}
