//go:build install

package install_test

import (
	"cmp"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/platform/pki"
)

func program(name string) string { return cmp.Or(os.Getenv(strings.ToUpper(name)), name) }

// shell runs a line that starts with helm or kubectl, and has no quotes.
func shell(t *testing.T, c *Cluster, line string) string {
	t.Helper()
	words := strings.Fields(line)
	out, err := c.Exec(t, program(words[0]), words[1:]...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", line, err, out)
	}
	return out
}

const release = " keelson ../../deploy/helm/keelson --namespace keelson-system "

func emptySandbox(t *testing.T) *Cluster {
	t.Parallel()
	c := bin.Start(t, "--install=false", "--nodes", "3")
	Must(t, c.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: "keelson-system", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}))
	return c
}

// survives returns a check that a new, busy shuffle service is untouched once keelson's pods have gone.
func survives(t *testing.T, c *Cluster) (*shuffletest.Service, func()) {
	s := shuffletest.NewService(t, c).Apply().Settle()
	s.Hold(0, "app")
	pods := s.UIDs()
	return s, func() {
		t.Helper()
		Eventually(t, func() error {
			return Want("keelson's pods", len(c.Pods(t, "keelson-system", client.MatchingLabels{"app.kubernetes.io/name": "keelson"})), 0)
		})
		Must(t, errors.Join(Want("the pods", s.UIDs(), pods), Want("lost data", len(s.LostData()), 0), Want("the deletion", s.RSS().DeletionTimestamp, nil)))
	}
}

func TestChartInstallsUpgradesAndUninstalls(t *testing.T) {
	c := emptySandbox(t)
	shell(t, c, "helm install"+release+"--wait")
	AwaitStatus(t, c, true, "2 of 2 replicas")
	s, check := survives(t, c)

	// Old replicas are rightly refused what the new configuration no longer needs.
	c.RightsMayLapse = true
	stop, before := raytest.StreamAdmissions(t, c), AwaitRollout(t, c)
	shell(t, c, "helm upgrade"+release+"--wait --set config.modules.shuffle.enabled=false")
	out, err := c.Run(t, "uninstall", "--modules", "shuffle")
	Must(t, errors.Join(err, Contains(out, "delete PodDisruptionBudget"), Want("finalizers", len(s.RSS().Finalizers), 0), Gone(t, c, &before[0])(),
		Refused(c.Get(t.Context(), client.ObjectKey{Name: "keelson-shuffle"}, &rbacv1.ClusterRole{}), "not found")))
	AwaitStatus(t, c, true, "switched off")

	shell(t, c, "helm upgrade"+release+"--wait --reset-values")
	AwaitRollout(t, c)
	stop()
	Read[policyv1.PodDisruptionBudget](t, c, s.Namespace, shuffletest.ServerSet)
	Eventually(t, func() error { return Refused(c.Delete(t.Context(), s.Server(0), client.DryRunAll), "may hold data") })

	shell(t, c, "helm upgrade"+release+"--set image.tag=broken,config.modules.ray.mistyped=true")
	AwaitStatus(t, c, false, "a rollout is under way, or stuck", "modules.ray.mistyped")
	_, err = c.Run(t, "uninstall", "--dry-run", "--force")
	Must(t, err)

	shell(t, c, "helm uninstall keelson --namespace keelson-system")
	check()
}

func TestChartHookUninstalls(t *testing.T) {
	c := emptySandbox(t)
	shell(t, c, "helm install"+release+"--wait --set uninstallHook.enabled=true")
	s, check := survives(t, c)
	pinned := Example(t, "numa.yaml", "default")[0]
	c.ApplyAll(t, pinned)
	out, err := c.Exec(t, program("helm"), "uninstall", "keelson", "--namespace", "keelson-system")
	Must(t, errors.Join(Refused(err), Contains(out, "keelson-uninstall")))
	shell(t, c, "helm rollback keelson 1 --namespace keelson-system")
	shell(t, c, "helm upgrade"+release+"--reset-then-reuse-values")
	AwaitStatus(t, c, true, "2 of 2 replicas")

	Must(t, c.Delete(t.Context(), pinned))
	Eventually(t, func() error { return Want("pods", len(c.Pods(t, "default")), 0) })
	shell(t, c, "helm uninstall keelson --namespace keelson-system")
	check()
	Must(t, errors.Join(Want("finalizers", len(s.RSS().Finalizers), 0), Want("what is left", shell(t, c, "kubectl get pdb,validatingwebhookconfigurations -A -o name"), "")))
}

func TestChartsKustomizationInstallsAndUninstalls(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--install=false", "--nodes", "3")
	shell(t, c, "kubectl apply -f ../../deploy/crds")
	shell(t, c, "kubectl apply -k ../../deploy")
	AwaitStatus(t, c, true, "2 of 2 replicas")
	_, check := survives(t, c)
	stop := raytest.StreamAdmissions(t, c)
	shell(t, c, "kubectl apply -k ../../deploy")
	stop()
	c.RightsMayLapse = true
	shell(t, c, "kubectl delete -k ../../deploy")
	check()

	overlay := t.TempDir()
	base, _ := filepath.Abs("../../deploy")
	base, _ = filepath.Rel(overlay, base)
	Must(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), fmt.Appendf(nil, "{resources: [%q], images: [{name: keelson, newName: example.com/k, newTag: v1}]}", base), 0o600))
	Must(t, Want("mentions of the image", strings.Count(shell(t, c, "kubectl kustomize "+overlay), "example.com/k:v1"), 2))
}

func TestChartGivesEachModuleAloneTheRightsThatItNeeds(t *testing.T) {
	for module, test := range blackBox() {
		t.Run(module, func(t *testing.T) {
			c, line := emptySandbox(t), "helm install"+release+"--wait --values ../kind/values.yaml --set replicas=1"
			for other := range blackBox() {
				line += fmt.Sprintf(",config.modules.%s.enabled=%t", other, other == module)
			}
			shell(t, c, line)
			test(t, c)
		})
	}
}

// The test plays cert-manager's part: it issues the Secret, and injects the CA.
func TestChartServesWhatCertManagerIssues(t *testing.T) {
	c := emptySandbox(t)
	InstallCRDsFromModule(t, c, "github.com/cert-manager/cert-manager", "deploy/crds/cert-manager.io_[ci][es][rs][tu]*s.yaml")
	shell(t, c, "helm install"+release+"--set certManager.enabled=true")
	wanted := strings.Fields(shell(t, c, "kubectl get certificate keelson-webhook -n keelson-system --no-headers -o custom-columns=:.spec.secretName,:.spec.dnsNames[0]"))
	ca, err := pki.NewAuthority("issuer", time.Now())
	Must(t, err)
	leaf, err := ca.Issue(pkix.Name{}, wanted[1:], time.Now())
	Must(t, errors.Join(err, c.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "keelson-system", Name: wanted[0]}, Data: map[string][]byte{"tls.crt": leaf.Cert, "tls.key": leaf.Key},
	})))
	for _, hooks := range []client.Object{
		Read[admissionv1.MutatingWebhookConfiguration](t, c, "", "keelson-ray"), Read[admissionv1.ValidatingWebhookConfiguration](t, c, "", "keelson-ray"),
	} {
		Must(t, errors.Join(Want("the source of the CA", hooks.GetAnnotations()["cert-manager.io/inject-ca-from"], "keelson-system/keelson-webhook"),
			c.Patch(t.Context(), hooks, client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op":"add","path":"/webhooks/0/clientConfig/caBundle","value":%q}]`, base64.StdEncoding.EncodeToString(ca.Cert))))))
	}
	AwaitRollout(t, c)
	protectsANewCluster(t, c)
}

func TestChartRefusesBadValuesByName(t *testing.T) {
	for set, says := range map[string]string{
		"replica=3": "replica", "config.modules.rey.enabled=true": "rey", "config.modules.ray.enabled=no": "ray/enabled",
		"config.health.bindAddress=0": "health/bindAddress", "config.namespace=other": "config.namespace",
	} {
		out, err := exec.CommandContext(t.Context(), program("helm"), strings.Fields("template"+release+"--kube-version 1.34.0 --set "+set)...).CombinedOutput()
		Must(t, errors.Join(Refused(err), Contains(string(out), says)))
	}
}
