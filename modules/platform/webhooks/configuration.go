package webhooks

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

// disabledAnnotation keeps the webhooks of a module that is off, so that
// switching it on again protects the cluster without a new install.
const disabledAnnotation = "keelson.io/retired-webhooks"

// configuration is what mutating and validating configurations have in common.
// A mutating webhook has every field of a validating one.
type configuration struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Webhooks          []admissionv1.MutatingWebhook `json:"webhooks,omitempty"`
}

func (c *configuration) editBundles(edit func([]byte) []byte) {
	for i := range c.Webhooks {
		c.Webhooks[i].ClientConfig.CABundle = edit(c.Webhooks[i].ClientConfig.CABundle)
	}
}

func (c *configuration) disable() error {
	if len(c.Webhooks) == 0 {
		return nil
	}
	saved, err := json.Marshal(c.Webhooks)
	metav1.SetMetaDataAnnotation(&c.ObjectMeta, disabledAnnotation, string(saved))
	c.Webhooks = nil
	return err
}

func (c *configuration) restore() error {
	saved, disabled := c.Annotations[disabledAnnotation]
	delete(c.Annotations, disabledAnnotation)
	if !disabled || len(c.Webhooks) > 0 {
		return nil
	}
	return json.Unmarshal([]byte(saved), &c.Webhooks)
}

// ConfigurationName is the name of a module's mutating and validating webhook configurations.
func ConfigurationName(module string) string { return "keelson-" + module }

// editConfigurations edits the module's two configurations, where they exist.
func editConfigurations(ctx context.Context, kube kubernetes.Interface, module string, edit func(*configuration) error) error {
	api := kube.AdmissionregistrationV1().RESTClient()
	name := ConfigurationName(module)
	for _, resource := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"} {
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			data, err := api.Get().Resource(resource).Name(name).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Raw()
			if err != nil {
				return err
			}
			var before, after configuration
			for _, into := range []*configuration{&before, &after} {
				if err := json.Unmarshal(data, into); err != nil {
					return err
				}
			}
			if err := edit(&after); err != nil || equality.Semantic.DeepEqual(before, after) {
				return err
			}
			data, err = json.Marshal(after)
			if err != nil {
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
