package platform

import (
	"context"
	"encoding/json"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
)

// retiredAnnotation keeps the webhooks of a module that is off, so that
// switching it on again protects the cluster without a new install.
const retiredAnnotation = "keelson.io/retired-webhooks"

// registration is what mutating and validating configurations have in common.
// A mutating webhook has every field of a validating one.
type registration struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Webhooks          []admissionv1.MutatingWebhook `json:"webhooks,omitempty"`
}

func (r *registration) editBundles(edit func([]byte) []byte) {
	for i := range r.Webhooks {
		r.Webhooks[i].ClientConfig.CABundle = edit(r.Webhooks[i].ClientConfig.CABundle)
	}
}

func (r *registration) retire() error {
	if len(r.Webhooks) == 0 {
		return nil
	}
	saved, err := json.Marshal(r.Webhooks)
	metav1.SetMetaDataAnnotation(&r.ObjectMeta, retiredAnnotation, string(saved))
	r.Webhooks = nil
	return err
}

func (r *registration) restore() error {
	saved, retired := r.Annotations[retiredAnnotation]
	delete(r.Annotations, retiredAnnotation)
	if !retired || len(r.Webhooks) > 0 {
		return nil
	}
	return json.Unmarshal([]byte(saved), &r.Webhooks)
}

func registrationName(module string) string { return "keelson-" + module }

// editRegistrations edits the module's two configurations, where they exist.
func editRegistrations(ctx context.Context, kube kubernetes.Interface, module string, edit func(*registration) error) error {
	api, name := kube.AdmissionregistrationV1().RESTClient(), registrationName(module)
	for _, resource := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"} {
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			data, err := api.Get().Resource(resource).Name(name).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Raw()
			if err != nil {
				return err
			}
			var before, after registration
			for _, into := range []*registration{&before, &after} {
				if err := json.Unmarshal(data, into); err != nil {
					return err
				}
			}
			if err := edit(&after); err != nil || equality.Semantic.DeepEqual(before, after) {
				return err
			}
			if data, err = json.Marshal(after); err != nil {
				return err
			}
			return api.Put().Resource(resource).Name(name).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(data).Do(ctx).Error()
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("%s %s: %w", resource, name, err)
		}
	}
	return nil
}
