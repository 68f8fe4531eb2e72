package shuffle

import (
	"context"
	"net/http"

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
	"github.com/keelson-io/keelson/modules/platform/webhooks"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

func registerWebhooks(hooks webhooks.Registry, cached clients.Cached, live clients.Live, g *guard) {
	hooks.Register("/validate-shuffle-server", &admission.Webhook{Handler: g})
	hooks.Register("/validate-remoteshuffleservice", &admission.Webhook{Handler: specValidator{cache: cached, live: live, sound: lru.New(1024)}})
}

type specValidator struct {
	cache, live client.Reader
	// sound holds the resource versions of ConfigMaps that were seen to have the script.
	sound *lru.Cache
}

func (v specValidator) Handle(ctx context.Context, req admission.Request) admission.Response {
	decoded, err := webhooks.Decode[v1alpha1.RemoteShuffleService](req)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if len(decoded.NewFaults) > 0 {
		return webhooks.Invalid(req, decoded.NewFaults)
	}
	rss := decoded.Object
	errs := v.faults(ctx, rss)
	if old := decoded.Old; old != nil {
		// A fault that was stored before must not block other edits, least of all a rollback.
		errs = append(webhooks.NewErrors(errs, v.faults(ctx, old)), immutable(rss, old)...)
	}
	if len(errs) > 0 {
		return webhooks.Invalid(req, errs)
	}
	notes := warnings(rss)
	if v.hidesScript(ctx, client.ObjectKey{Namespace: req.Namespace, Name: rss.Spec.ConfigMapName}) {
		notes = append(notes, "ConfigMap "+rss.Spec.ConfigMapName+" has no rss-env.sh, and its mount hides the one in the image")
	}
	return admission.Allowed("").WithWarnings(notes...)
}

// hidesScript reads a sound ConfigMap's body again only once it has changed.
func (v specValidator) hidesScript(ctx context.Context, key client.ObjectKey) bool {
	brief, cancel := context.WithTimeout(ctx, cachePatience)
	defer cancel()
	if cached := informers.ConfigMapMetadata(); v.cache.Get(brief, key, cached) == nil {
		if _, known := v.sound.Get(cached.ResourceVersion); known {
			return false
		}
	}
	var user corev1.ConfigMap
	if v.live.Get(ctx, key, &user) != nil {
		return false
	}
	_, has := user.Data["rss-env.sh"]
	if has {
		v.sound.Add(user.ResourceVersion, nil)
	}
	return !has
}

func (v specValidator) faults(ctx context.Context, rss *v1alpha1.RemoteShuffleService) field.ErrorList {
	errs := validate(rss)
	for path, role := range roles(rss) {
		name := ptr.Deref(role.RuntimeClassName, "")
		if name != "" && apierrors.IsNotFound(v.live.Get(ctx, client.ObjectKey{Name: name}, &nodev1.RuntimeClass{})) {
			errs = append(errs, field.NotFound(path.Child("runtimeClassName"), name))
		}
	}
	return errs
}
