package lookup

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/leader"
)

const (
	operatorWebhooks = "rss-webhook"
	operatorLease    = "rss-controller-uniffle.apache.org"
	// OperatorTTL is how long OperatorDetector reuses an answer.
	OperatorTTL = 3 * time.Second
)

// Operator is the state of Uniffle's own operator. keelson writes nothing while any part of that operator is left.
type Operator struct {
	ControllerRunning  bool
	WebhooksRegistered bool
}

// BlocksKeelson reports whether keelson has to leave the services alone.
func (o Operator) BlocksKeelson() bool { return o.ControllerRunning || o.WebhooksRegistered }

// Explain returns the condition's reason and message for an operator that blocks keelson.
func (o Operator) Explain() (reason, message string) {
	if o.ControllerRunning {
		return "UpstreamOperatorLive",
			"Uniffle's operator is running, so keelson pauses. Scale rss-controller to 0; do not delete its CRD"
	}
	return "UpstreamWebhooksRemain", "Delete the validating and mutating webhook configurations named " + operatorWebhooks
}

// DetectOperator reads the webhook configurations and the Lease of Uniffle's operator.
func DetectOperator(ctx context.Context, live client.Reader, clk clock.PassiveClock) (Operator, error) {
	getIfExists := func(namespace, name string, into client.Object) error {
		err := live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, into)
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("look for Uniffle's operator: %w", err)
		}
		return nil
	}
	var validating admissionregistrationv1.ValidatingWebhookConfiguration
	if err := getIfExists("", operatorWebhooks, &validating); err != nil {
		return Operator{}, err
	}
	var mutating admissionregistrationv1.MutatingWebhookConfiguration
	if err := getIfExists("", operatorWebhooks, &mutating); err != nil {
		return Operator{}, err
	}
	// Any tenant could make a Lease of that name in its own namespace, so the webhooks say where to look.
	namespace := metav1.NamespaceSystem
	if hooks := validating.Webhooks; len(hooks) > 0 && hooks[0].ClientConfig.Service != nil {
		namespace = hooks[0].ClientConfig.Service.Namespace
	}
	var lease coordinationv1.Lease
	if err := getIfExists(namespace, operatorLease, &lease); err != nil {
		return Operator{}, err
	}
	return Operator{
		ControllerRunning:  leader.IsHeld(&lease, clk.Now()),
		WebhooksRegistered: validating.UID != "" || mutating.UID != "",
	}, nil
}

// OperatorDetector is DetectOperator with a short memory. A caller that finds the memory expired reads for itself,
// and never waits for another caller's read, which may be hanging.
type OperatorDetector struct {
	live   client.Reader
	clock  clock.PassiveClock
	latest atomic.Pointer[detection]
}

type detection struct {
	operator Operator
	// expires counts from the start of the reads, so a slow answer is never taken for a fresh one.
	expires time.Time
}

// NewOperatorDetector returns a detector that is safe for concurrent use.
func NewOperatorDetector(live clients.Live, clk clock.WithTicker) *OperatorDetector {
	return &OperatorDetector{live: live, clock: clk}
}

// Detect returns the state of Uniffle's operator.
func (d *OperatorDetector) Detect(ctx context.Context) (Operator, error) {
	start := d.clock.Now()
	previous := d.latest.Load()
	if previous != nil && start.Before(previous.expires) {
		return previous.operator, nil
	}
	operator, err := DetectOperator(ctx, d.live, d.clock)
	if err != nil {
		return Operator{}, err
	}
	// If another caller has stored an answer in the meantime, that one stays.
	d.latest.CompareAndSwap(previous, &detection{operator: operator, expires: start.Add(OperatorTTL)})
	return operator, nil
}
