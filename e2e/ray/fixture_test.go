package ray_test

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// rayDaemon starts a replica that runs only ray, with the given keys in that module's section.
func rayDaemon(t *testing.T, c *Cluster, settings string, args ...string) *daemon.Process {
	args = append(args, "--modules", "ray", "--config", ConfigFile(t, "modules: {ray: {"+settings+"}}"))
	return c.Daemon(t, args...)
}

// step runs a subtest that the following ones build on, and so ends the test if it fails.
func step(t *testing.T, name string, body func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, body) {
		t.FailNow()
	}
}

// awaitProtection waits until the cluster "demo" has its CA, which keelson makes only after both policies.
func awaitProtection(t *testing.T, c *Cluster, namespace string) {
	t.Helper()
	Read[corev1.Secret](t, c, namespace, raytest.DemoCA)
	Read[networkingv1.NetworkPolicy](t, c, namespace, raytest.DemoHeadPolicy)
}

// expectNewClusterIsProtected creates a cluster in a new namespace, and waits for its policies and its CA.
func expectNewClusterIsProtected(t *testing.T, c *Cluster) {
	t.Helper()
	cluster, _ := raytest.CreateCluster(t, c, c.Namespace(t))
	awaitProtection(t, c, cluster.Namespace)
}

func jsonPatch(t *testing.T, c *Cluster, obj client.Object, operations string) error {
	return c.Patch(t.Context(), obj, client.RawPatch(types.JSONPatchType, []byte(operations)))
}

// setHeadPod reports a head pod on loopback, as KubeRay's operator would.
func setHeadPod(t *testing.T, c *Cluster, cluster client.Object, name string) {
	t.Helper()
	status := fmt.Appendf(nil, `{"status":{"head":{"podIP":"127.0.0.1","podName":%q}}}`, name)
	Must(t, c.Status().Patch(t.Context(), cluster, client.RawPatch(types.MergePatchType, status)))
}

// awaitDegraded waits until each replica reports that ray is degraded, or that it is not.
func awaitDegraded(t *testing.T, c *Cluster, want bool, replicas ...*daemon.Process) {
	t.Helper()
	Eventually(t, func() error {
		var errs []error
		for _, replica := range replicas {
			degraded := c.Scrape(t, replica).Sum("keelson_module_degraded", "module", "ray") == 1
			errs = append(errs, Want("whether ray is degraded", degraded, want))
		}
		return errors.Join(errs...)
	})
}
