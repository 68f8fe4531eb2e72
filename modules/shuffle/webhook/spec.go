package webhook

import (
	"context"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/lenient"
	"github.com/keelson-io/keelson/modules/platform/webhooks"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/validation"
)

// specValidator admits a RemoteShuffleService. An update is refused only for the errors that it adds, so an error that
// is already stored blocks no other edit, least of all a rollback or the edit that corrects it.
//
// admission.WithValidator does not fit here, because it refuses every update of an object that it cannot decode.
type specValidator struct {
	cache, live client.Reader
	// checkedVersions holds the resource versions of the ConfigMaps that were seen to have rss-env.sh.
	checkedVersions *lru.Cache
}

func newSpecValidator(cached clients.Cached, live clients.Live) *specValidator {
	return &specValidator{cache: cached, live: live, checkedVersions: lru.New(1024)}
}

// Handle implements admission.Handler.
func (v *specValidator) Handle(ctx context.Context, req admission.Request) admission.Response {
	decoded, err := webhooks.Decode[v1alpha1.RemoteShuffleService](req)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if len(decoded.NewFaults) > 0 {
		return webhooks.Invalid(req, decoded.NewFaults)
	}
	rss := decoded.Object
	errs := v.validate(ctx, rss)
	if decoded.Old != nil {
		errs = webhooks.NewErrors(errs, v.validate(ctx, decoded.Old))
		errs = append(errs, immutableErrors(req, rss, decoded.Old)...)
	}
	if len(errs) > 0 {
		return webhooks.Invalid(req, errs)
	}

	warnings := validation.Warnings(rss)
	configMap := rss.Spec.ConfigMapName
	if v.lacksEnvScript(ctx, client.ObjectKey{Namespace: req.Namespace, Name: configMap}) {
		warnings = append(warnings, "ConfigMap "+configMap+" has no rss-env.sh, and its mount hides the one in the image")
	}
	return admission.Allowed("").WithWarnings(warnings...)
}

func (v *specValidator) validate(ctx context.Context, rss *v1alpha1.RemoteShuffleService) field.ErrorList {
	errs := validation.Validate(rss)
	for _, role := range validation.Roles(rss) {
		name := ptr.Deref(role.RuntimeClassName, "")
		if name == "" {
			continue
		}
		err := v.live.Get(ctx, client.ObjectKey{Name: name}, &nodev1.RuntimeClass{})
		if apierrors.IsNotFound(err) {
			errs = append(errs, field.NotFound(role.Path.Child("runtimeClassName"), name))
		}
	}
	return errs
}

// immutableErrors lets an immutable field change if its stored value cannot be decoded. Otherwise a bad quantity in
// a volume claim could never be corrected.
func immutableErrors(req admission.Request, rss, old *v1alpha1.RemoteShuffleService) field.ErrorList {
	errs := validation.ValidateImmutable(rss, old)
	if lenient.Fault(old) == nil {
		return errs
	}
	// The same bytes were decoded into old, so this cannot fail.
	undecodable, _ := lenient.Decode(req.OldObject.Raw, &v1alpha1.RemoteShuffleService{})
	return slices.DeleteFunc(errs, func(immutable *field.Error) bool {
		return slices.ContainsFunc(undecodable, func(bad *field.Error) bool {
			return strings.HasPrefix(bad.Field, immutable.Field)
		})
	})
}

// lacksEnvScript reads a ConfigMap that had rss-env.sh again only once it has changed.
func (v *specValidator) lacksEnvScript(ctx context.Context, key client.ObjectKey) bool {
	cacheCtx, cancel := context.WithTimeout(ctx, cacheTimeout)
	defer cancel()
	cached := informers.ConfigMapMetadata()
	if err := v.cache.Get(cacheCtx, key, cached); err == nil {
		if _, checked := v.checkedVersions.Get(cached.ResourceVersion); checked {
			return false
		}
	}
	var configMap corev1.ConfigMap
	if err := v.live.Get(ctx, key, &configMap); err != nil {
		return false
	}
	_, hasScript := configMap.Data["rss-env.sh"]
	if hasScript {
		v.checkedVersions.Add(configMap.ResourceVersion, nil)
	}
	return !hasScript
}
