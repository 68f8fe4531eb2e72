package ray

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/module"
)

const (
	codeFlareWebhook = "mraycluster.ray.openshift.ai"
	// codeFlareCheck is how soon a cluster is looked at again while keelson stands down.
	codeFlareCheck = 5 * time.Second
)

// codeFlare is the registration of the operator that this module replaces.
type codeFlare struct {
	// configuration is empty if there is none.
	configuration string
	// inCharge says that no new cluster gets past it. Standing down for less would leave some unprotected.
	inCharge bool
}

// findCodeFlare goes by the webhook's name, as each installer names the configuration differently.
func findCodeFlare(ctx context.Context, from client.Reader) (found codeFlare, _ error) {
	var all admissionv1.MutatingWebhookConfigurationList
	if err := from.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return found, fmt.Errorf("look for the CodeFlare operator: %w", err)
	}
	narrows := func(s *metav1.LabelSelector) bool { return s.Size() > 0 }
	for _, c := range all.Items {
		if i := slices.IndexFunc(c.Webhooks, func(w admissionv1.MutatingWebhook) bool { return w.Name == codeFlareWebhook }); i >= 0 && !found.inCharge {
			w := c.Webhooks[i]
			found = codeFlare{c.Name, ptr.Deref(w.FailurePolicy, admissionv1.Fail) == admissionv1.Fail &&
				!narrows(w.NamespaceSelector) && !narrows(w.ObjectSelector) && len(w.MatchConditions) == 0}
		}
	}
	return found, nil
}

func (c codeFlare) String() string {
	if c.inCharge {
		return "keelson stands down while the CodeFlare operator's webhook configuration " + c.configuration + " exists"
	}
	return "the CodeFlare operator's webhook configuration " + c.configuration + " changes some new clusters too; delete it"
}

// alert also finds what is left of an operator that is half removed.
func (c codeFlare) alert(ctx context.Context, in module.Cluster, f *module.Findings) error {
	if c.configuration != "" {
		f.Alertf("%s", c)
		return nil
	}
	var validating admissionv1.ValidatingWebhookConfigurationList
	running, err := in.Deployed(ctx, "codeflare-operator-manager")
	err = errors.Join(err, in.List(ctx, &validating))
	for _, v := range validating.Items {
		if slices.ContainsFunc(v.Webhooks, func(w admissionv1.ValidatingWebhook) bool { return w.Name == "vraycluster.ray.openshift.ai" }) {
			f.Alertf("the CodeFlare operator's validating webhook configuration %s still judges every cluster; delete it", v.Name)
		}
	}
	for _, name := range running {
		f.Alertf("the CodeFlare operator %s is running, and writes the same objects as keelson; scale it to 0", name)
	}
	return err
}
