package main

import (
	"os"
	"path/filepath"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/cli"
)

// withGreeter is the name under which this test binary acts as keelson with a fifth module.
const withGreeter = "keelson-with-greeter"

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == withGreeter {
		os.Exit(cli.Main(append(modules(), greeter())))
	}
	m.Run()
}

// startWithGreeter starts a sandbox for that keelson, and installs what the module's chart template would.
func startWithGreeter(t *testing.T, settings string) *Cluster {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs the sandbox")
	}
	executable, err := os.Executable()
	Must(t, err)
	link := filepath.Join(t.TempDir(), withGreeter)
	Must(t, os.Symlink(executable, link))
	t.Setenv("KEELSON_BINARY", link)
	c := Build().Start(t, "--nodes", "0", "--replicas", "0", "--config", ConfigFile(t, "modules: {greeter: "+settings+"}"))

	role := Read[rbacv1.ClusterRole](t, c, "", "keelson")
	for i, rule := range role.Rules {
		if len(rule.ResourceNames) > 0 {
			role.Rules[i].ResourceNames = append(rule.ResourceNames, "keelson-greeter") //nolint:gocritic // rule is a copy of that element
		}
	}
	Must(t, c.Update(t.Context(), role))
	Must(t, c.Create(t.Context(), &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "keelson-greeter"},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "greeter.example.com",
			ClientConfig: admissionv1.WebhookClientConfig{
				Service: &admissionv1.ServiceReference{Namespace: "keelson-system", Name: "keelson-webhook", Path: new("/greeter")},
			},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"nodes"}},
			}},
			SideEffects:             new(admissionv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}))
	return c
}

func createNode(t *testing.T, c *Cluster, name string) error {
	return c.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

func awaitGreeting(t *testing.T, c *Cluster, node, greeting string) {
	t.Helper()
	Eventually(t, func() error { return createNode(t, c, node) })
	Eventually(t, func() error {
		return Want("the greeting", Read[corev1.Node](t, c, "", node).Annotations[greetingAnnotation], greeting)
	})
}

func TestAFifthModuleNeedsOnlyOneMoreElementInTheList(t *testing.T) {
	c := startWithGreeter(t, "{greeting: ahoy}")
	keelson := c.Daemon(t)
	run := func(t *testing.T, args ...string) string {
		out, err := c.Run(t, args...)
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return out
	}

	t.Run("its controller runs with its setting, and its changes are logged", func(t *testing.T) {
		awaitGreeting(t, c, "first", "ahoy")
		Eventually(t, func() error {
			return Contains(ReadFile(t, keelson.Log), `"module":"greeter","action":"Greet","kind":"Node","object":"first","reason":"it had no greeting"`)
		})
	})
	t.Run("its setting has a default and is validated", func(t *testing.T) {
		Must(t, Contains(run(t, "config", "print"), "  greeter:\n    enabled: true\n    greeting: hello\n"))
		out, _ := c.Run(t, "config", "validate", ConfigFile(t, `modules: {greeter: {greeting: "", loud: true}}`))
		Must(t, Contains(out, "modules.greeter.greeting: Required value", "modules.greeter.loud: Forbidden: unknown field"))
	})
	t.Run("it has a switch", func(t *testing.T) {
		Must(t, Contains(run(t, "config", "print", "--modules", "*,-greeter"), "  greeter:\n    enabled: false\n"))
	})
	t.Run("its command reads the installed configuration", func(t *testing.T) {
		Must(t, Want("the output", run(t, "greet"), "ahoy\n"))
	})
	t.Run("it has a line in status, and metrics", func(t *testing.T) {
		AwaitStatus(t, c, true, "greeter", `says "ahoy" to 1 node(s)`)
		metrics := c.Scrape(t, keelson)
		Must(t, Want("whether it is on", metrics.Sum("keelson_module_enabled", "module", "greeter"), 1))
		Must(t, Want("modules that report their health", len(metrics.By("keelson_module_degraded", "module")), 5))
	})
	t.Run("uninstall knows its webhooks", func(t *testing.T) {
		Must(t, Contains(run(t, "uninstall", "--dry-run"), "delete ValidatingWebhookConfiguration keelson-greeter"))
	})
}

func TestAPanicEndsTheProcessOnlyWhereStateMayBeWrong(t *testing.T) {
	c := startWithGreeter(t, "{}")
	keelson := c.Daemon(t)
	// The sandbox fails a test whose daemon has logged a panic.
	t.Cleanup(func() { Must(t, os.Remove(keelson.Log)) })
	awaitGreeting(t, c, "first", "hello")

	Step(t, "a webhook refuses the one request", func(t *testing.T) {
		Eventually(t, func() error { return Refused(createNode(t, c, breaksWebhook), "greeter.example.com", "[recovered]") })
		Must(t, Want("whether it is counted", c.Scrape(t, keelson).Sum("keelson_panics_total") > 0, true))
	})
	Step(t, "a reconciler goes on with other objects", func(t *testing.T) {
		Must(t, createNode(t, c, breaksReconciler))
		Eventually(t, func() error {
			return Want("whether it has happened", c.Scrape(t, keelson).Sum("controller_runtime_reconcile_panics_total") > 0, true)
		})
		awaitGreeting(t, c, "second", "hello")
	})
	Step(t, "an event handler, which would lose the event, ends the process", func(t *testing.T) {
		Must(t, createNode(t, c, breaksHandler))
		Eventually(t, func() error { return Want("whether keelson has exited", HasExited(keelson), true) })
		Must(t, Contains(ReadFile(t, keelson.Log), breaksHandler))
	})
}
