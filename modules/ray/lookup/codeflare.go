package lookup

import (
	"context"
	"fmt"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// codeFlareWebhook identifies the operator. Each of its installers gives the webhook configuration another name.
const codeFlareWebhook = "mraycluster.ray.openshift.ai"

// CodeFlare describes the mutating webhook of the CodeFlare operator, which this module replaces.
type CodeFlare struct {
	// Configuration names the MutatingWebhookConfiguration. It is empty if there is none.
	Configuration string
	// InCharge says that every new cluster goes through the webhook, and so keelson pauses. To pause for a webhook
	// that misses some clusters would leave those unprotected.
	InCharge bool
}

// Installed reports whether the webhook exists.
func (c CodeFlare) Installed() bool { return c.Configuration != "" }

// String tells the administrator what an installed webhook means for keelson.
func (c CodeFlare) String() string {
	if c.InCharge {
		return "keelson pauses while the CodeFlare operator's webhook configuration " + c.Configuration + " exists"
	}
	return "the CodeFlare operator's webhook configuration " + c.Configuration + " changes some new clusters too; delete it"
}

// CodeFlare implements Interface.
func (c *Client) CodeFlare(ctx context.Context) (CodeFlare, error) {
	var list admissionregistrationv1.MutatingWebhookConfigurationList
	if err := c.cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return CodeFlare{}, fmt.Errorf("look for the CodeFlare operator: %w", err)
	}
	var found CodeFlare
	for _, configuration := range list.Items {
		for _, webhook := range configuration.Webhooks {
			if webhook.Name == codeFlareWebhook && !found.InCharge {
				found = CodeFlare{Configuration: configuration.Name, InCharge: seesEveryCluster(webhook)}
			}
		}
	}
	return found, nil
}

func seesEveryCluster(webhook admissionregistrationv1.MutatingWebhook) bool {
	failsClosed := ptr.Deref(webhook.FailurePolicy, admissionregistrationv1.Fail) == admissionregistrationv1.Fail
	filters := webhook.NamespaceSelector.Size() > 0 || webhook.ObjectSelector.Size() > 0 || len(webhook.MatchConditions) > 0
	return failsClosed && !filters
}
