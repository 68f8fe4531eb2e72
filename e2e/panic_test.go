package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"go.uber.org/fx"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/config"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/platform"
)

// The platform runs in this process, since the daemon has no way to be made to panic.
func TestAPanicTakesNothingElseDown(t *testing.T) {
	t.Parallel()
	c, cfg := bin.Start(t, "--nodes", "0", "--replicas", "0"), config.Default()
	cfg.Metrics.BindAddress, cfg.Health.BindAddress, cfg.Webhook.BindAddress = "0", "0", "127.0.0.1:0"
	var mgr manager.Manager
	Must(t, fx.New(fx.NopLogger, fx.Supply(c.Config, logr.Discard()), platform.Module(cfg), fx.Populate(&mgr)).Err())
	var seen sync.Map
	touchy := func(who, node string) {
		if seen.Store(who+" "+node, true); node == "poison" {
			panic(who)
		}
	}
	informer, err := platform.Informer(t.Context(), mgr, &corev1.Node{})
	Must(t, err)
	_, err = informer.AddEventHandler(platform.Handler(func(node *corev1.Node) { touchy("handler", node.Name) }, func(*corev1.Node) {}))
	Must(t, errors.Join(err, builder.ControllerManagedBy(mgr).Named("touchy").For(&corev1.Node{}).Complete(reconcile.Func(func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
		touchy("reconciler", req.Name)
		return reconcile.Result{}, nil
	}))))
	mgr.GetWebhookServer().Register("/touchy", &admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, req admission.Request) admission.Response {
		touchy("webhook", req.Name)
		return admission.Allowed("")
	})})
	go func() { _ = mgr.Start(t.Context()) }()

	for _, node := range []string{"poison", "next"} {
		Must(t, c.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}))
		answer, review := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/touchy", strings.NewReader(fmt.Sprintf(`{"request":{"name":%q}}`, node)))
		review.Header.Set("Content-Type", "application/json")
		mgr.GetWebhookServer().WebhookMux().ServeHTTP(answer, review)
		Must(t, contains(answer.Body.String(), fmt.Sprintf(`"allowed":%t`, node != "poison")))
		for _, who := range []string{"handler", "reconciler"} {
			Eventually(t, func() error {
				_, ok := seen.Load(who + " " + node)
				return Want("whether the "+who+" saw "+node, ok, true)
			})
		}
	}
}
