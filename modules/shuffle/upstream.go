package shuffle

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/clients"
)

const (
	upstreamWebhook = "rss-webhook"
	upstreamLease   = "rss-controller-uniffle.apache.org"
	// upstreamCheck is how long one look for Uniffle's operator is good for.
	upstreamCheck = 3 * time.Second
)

// upstream looks for Uniffle's own operator, beside which we must not write.
type upstream struct {
	live  client.Reader
	clock clock.PassiveClock

	mu      sync.Mutex
	checked time.Time
	last    presence
}

type presence struct{ controller, webhooks bool }

func newUpstream(live clients.Live, clk clock.WithTicker) *upstream {
	return &upstream{live: live, clock: clk}
}

func (u *upstream) look(ctx context.Context) (presence, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.clock.Since(u.checked) < upstreamCheck {
		return u.last, nil
	}
	var validating admissionv1.ValidatingWebhookConfiguration
	var mutating admissionv1.MutatingWebhookConfiguration
	var lease coordinationv1.Lease
	get := func(namespace, name string, into client.Object) error {
		return client.IgnoreNotFound(u.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, into))
	}
	err := errors.Join(get("", upstreamWebhook, &validating), get("", upstreamWebhook, &mutating))
	// A Lease elsewhere could be any tenant's, so the webhooks say where to look.
	namespace := metav1.NamespaceSystem
	if hooks := validating.Webhooks; len(hooks) > 0 && hooks[0].ClientConfig.Service != nil {
		namespace = hooks[0].ClientConfig.Service.Namespace
	}
	if err = errors.Join(err, get(namespace, upstreamLease, &lease)); err != nil {
		return presence{}, fmt.Errorf("look for Uniffle's operator: %w", err)
	}
	held := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 15)) * time.Second
	u.checked, u.last = u.clock.Now(), presence{
		controller: lease.Spec.RenewTime != nil && u.clock.Since(lease.Spec.RenewTime.Time) < held,
		webhooks:   validating.UID != "" || mutating.UID != "",
	}
	return u.last, nil
}

// obstacle is nil once the way is clear.
func (p presence) obstacle() *problem {
	switch {
	case p.controller:
		return &problem{"UpstreamOperatorLive", "Uniffle's operator is running, so keelson stands down. Scale rss-controller to 0; do not delete its CRD"}
	case p.webhooks:
		return &problem{"UpstreamWebhooksRemain", "Delete the validating and mutating webhook configurations named " + upstreamWebhook}
	default:
		return nil
	}
}
