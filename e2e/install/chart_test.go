//go:build install

package install_test

import (
	"cmp"
	"crypto/x509/pkix"
	"encoding/base64"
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

// program returns $HELM or $KUBECTL, if that is set.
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

// emptySandbox has no keelson yet, and enforces the strictest Pod Security Standard where it will run.
func emptySandbox(t *testing.T) *Cluster {
	c := bin.Start(t, "--install=false", "--nodes", "3")
	Must(t, c.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:   "keelson-system",
		Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}))
	return c
}

// busyService is a shuffle service with an app's data, which must outlive keelson.
type busyService struct {
	service *shuffletest.Service
	pods    string
}

func newBusyService(t *testing.T, c *Cluster) busyService {
	s := shuffletest.NewService(t, c).Apply().Settle()
	s.Hold(0, "app")
	return busyService{service: s, pods: s.UIDs()}
}

// mustOutliveKeelson waits for keelson's pods to go, and checks that the service is untouched.
func (b busyService) mustOutliveKeelson(t *testing.T) {
	t.Helper()
	s := b.service.In(t)
	Eventually(t, func() error {
		pods := s.Cluster.Pods(t, "keelson-system", client.MatchingLabels{"app.kubernetes.io/name": "keelson"})
		return Want("keelson's pods", len(pods), 0)
	})
	Must(t, Want("the pods", s.UIDs(), b.pods))
	Must(t, Want("lost data", len(s.LostData()), 0))
	Must(t, Want("the deletion", s.RSS().DeletionTimestamp, nil))
}

func TestChartInstallsUpgradesAndUninstalls(t *testing.T) {
	t.Parallel()
	c := emptySandbox(t)
	shell(t, c, "helm install"+release+"--wait")
	AwaitStatus(t, c, true, "2 of 2 replicas")
	busy := newBusyService(t, c)

	// During an upgrade, old replicas lose the permissions that the new configuration no longer needs.
	c.RightsMayLapse = true
	stopAdmissions := raytest.StreamAdmissions(t, c)
	Step(t, "switching a module off restarts keelson, and removes the module's role", func(t *testing.T) {
		before := AwaitRollout(t, c)
		shell(t, c, "helm upgrade"+release+"--wait --set config.modules.shuffle.enabled=false")
		Eventually(t, Gone(t, c, &before[0]))
		Must(t, Refused(c.Get(t.Context(), client.ObjectKey{Name: "keelson-shuffle"}, &rbacv1.ClusterRole{}), "not found"))
	})
	Step(t, "a module that is off can be uninstalled by itself", func(t *testing.T) {
		out, err := c.Run(t, "uninstall", "--modules", "shuffle")
		Must(t, err)
		Must(t, Contains(out, "delete PodDisruptionBudget"))
		Must(t, Want("finalizers", len(busy.service.In(t).RSS().Finalizers), 0))
		AwaitStatus(t, c, true, "switched off")
	})
	Step(t, "switching it on again protects the servers again", func(t *testing.T) {
		shell(t, c, "helm upgrade"+release+"--wait --reset-values")
		AwaitRollout(t, c)
		s := busy.service.In(t)
		Read[policyv1.PodDisruptionBudget](t, c, s.Namespace, shuffletest.ServerSet)
		Eventually(t, func() error {
			return Refused(c.Delete(t.Context(), s.Server(0), client.DryRunAll), "may hold data")
		})
	})
	stopAdmissions()

	Step(t, "a typo under config is refused before it replaces anything", func(t *testing.T) {
		out, _ := c.Exec(t, program("helm"), strings.Fields("upgrade"+release+"--set config.modules.ray.mistyped=true")...)
		Must(t, Contains(out, "UPGRADE FAILED", "mistyped"))
		AwaitStatus(t, c, true)
	})
	Step(t, "every example applies at once", func(t *testing.T) {
		shell(t, c, "kubectl apply --dry-run=server --filename ../../deploy/examples")
	})
	Step(t, "status explains a broken upgrade, and uninstall still works", func(t *testing.T) {
		shell(t, c, "helm upgrade"+release+"--skip-schema-validation --set image.tag=broken,config.modules.ray.mistyped=true")
		AwaitStatus(t, c, false, "a rollout is under way, or stuck", "modules.ray.mistyped")
		_, err := c.Run(t, "uninstall", "--dry-run", "--force")
		Must(t, err)
	})
	Step(t, "helm uninstall leaves the workloads", func(t *testing.T) {
		shell(t, c, "helm uninstall keelson --namespace keelson-system")
		busy.mustOutliveKeelson(t)
	})
}

func TestChartHookUninstalls(t *testing.T) {
	t.Parallel()
	c := emptySandbox(t)
	shell(t, c, "helm install"+release+"--wait --set uninstallHook.enabled=true")
	busy := newBusyService(t, c)
	pinned := Example(t, "numa.yaml", "default")[0]
	c.ApplyAll(t, pinned)

	Step(t, "the hook refuses while a workload needs the scheduler", func(t *testing.T) {
		out, err := c.Exec(t, program("helm"), "uninstall", "keelson", "--namespace", "keelson-system")
		Must(t, Refused(err))
		Must(t, Contains(out, "keelson-uninstall"))
	})
	Step(t, "the release can be restored after that", func(t *testing.T) {
		shell(t, c, "helm rollback keelson 1 --namespace keelson-system")
		shell(t, c, "helm upgrade"+release+"--reset-then-reuse-values")
		AwaitStatus(t, c, true, "2 of 2 replicas")
	})
	Step(t, "the hook leaves the workloads, and nothing that blocks them", func(t *testing.T) {
		Must(t, c.Delete(t.Context(), pinned))
		Eventually(t, func() error { return Want("pods", len(c.Pods(t, "default")), 0) })
		shell(t, c, "helm uninstall keelson --namespace keelson-system")
		busy.mustOutliveKeelson(t)
		Must(t, Want("finalizers", len(busy.service.In(t).RSS().Finalizers), 0))
		Must(t, Want("what is left", shell(t, c, "kubectl get pdb,validatingwebhookconfigurations -A -o name"), ""))
	})
}

func TestChartsKustomizationInstallsAndUninstalls(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--install=false", "--nodes", "3")
	shell(t, c, "kubectl apply -f ../../deploy/crds")
	shell(t, c, "kubectl apply -k ../../deploy")
	AwaitStatus(t, c, true, "2 of 2 replicas")
	busy := newBusyService(t, c)

	Step(t, "applying it again fails no admission", func(t *testing.T) {
		stop := raytest.StreamAdmissions(t, c)
		shell(t, c, "kubectl apply -k ../../deploy")
		stop()
	})
	Step(t, "deleting it leaves the workloads", func(t *testing.T) {
		c.RightsMayLapse = true
		shell(t, c, "kubectl delete -k ../../deploy")
		busy.mustOutliveKeelson(t)
	})
	Step(t, "an overlay sets the image of the daemon and of Ray's init container", func(t *testing.T) {
		overlay := t.TempDir()
		absolute, err := filepath.Abs("../../deploy")
		Must(t, err)
		base, err := filepath.Rel(overlay, absolute)
		Must(t, err)
		text := fmt.Appendf(nil, "{resources: [%q], images: [{name: keelson, newName: example.com/k, newTag: v1}]}", base)
		Must(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), text, 0o600))
		rendered := shell(t, c, "kubectl kustomize "+overlay)
		Must(t, Want("mentions of the image", strings.Count(rendered, "example.com/k:v1"), 2))
	})
}

func TestChartGivesEachModuleAloneThePermissionsThatItNeeds(t *testing.T) {
	for module, test := range blackBox() {
		t.Run(module, func(t *testing.T) {
			t.Parallel()
			c := emptySandbox(t)
			line := "helm install" + release + "--wait --values ../kind/values.yaml --set replicas=1"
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
	t.Parallel()
	c := emptySandbox(t)
	// The pattern matches the CRDs of certificates and issuers.
	InstallCRDsFromModule(t, c, "github.com/cert-manager/cert-manager", "deploy/crds/cert-manager.io_[ci][es][rs][tu]*s.yaml")
	shell(t, c, "helm install"+release+"--set certManager.enabled=true")
	requested := strings.Fields(shell(t, c, "kubectl get certificate keelson-webhook -n keelson-system --no-headers "+
		"-o custom-columns=:.spec.secretName,:.spec.dnsNames[0]"))
	secretName, dnsNames := requested[0], requested[1:]

	ca, err := pki.NewAuthority("issuer", time.Now())
	Must(t, err)
	leaf, err := ca.Issue(pkix.Name{}, dnsNames, time.Now())
	Must(t, err)
	Must(t, c.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "keelson-system", Name: secretName},
		Data:       map[string][]byte{"tls.crt": leaf.Cert, "tls.key": leaf.Key},
	}))
	injection := fmt.Appendf(nil, `[{"op":"add","path":"/webhooks/0/clientConfig/caBundle","value":%q}]`,
		base64.StdEncoding.EncodeToString(ca.Cert))
	for _, configuration := range []client.Object{
		Read[admissionv1.MutatingWebhookConfiguration](t, c, "", "keelson-ray"),
		Read[admissionv1.ValidatingWebhookConfiguration](t, c, "", "keelson-ray"),
	} {
		source := configuration.GetAnnotations()["cert-manager.io/inject-ca-from"]
		Must(t, Want("the source of the CA", source, "keelson-system/keelson-webhook"))
		Must(t, c.Patch(t.Context(), configuration, client.RawPatch(types.JSONPatchType, injection)))
	}
	AwaitRollout(t, c)
	protectsANewCluster(t, c)
}

func TestChartRefusesBadValuesByName(t *testing.T) {
	for set, says := range map[string]string{
		"replica=3":                       "replica",
		"config.modules.rey.enabled=true": "rey",
		"config.modules.ray.enabled=no":   "ray/enabled",
		"config.health.bindAddress=0":     "health/bindAddress",
		"config.namespace=other":          "config.namespace",
	} {
		t.Run(set, func(t *testing.T) {
			args := strings.Fields("template" + release + "--kube-version 1.34.0 --set " + set)
			out, err := exec.CommandContext(t.Context(), program("helm"), args...).CombinedOutput()
			Must(t, Refused(err))
			Must(t, Contains(string(out), says))
		})
	}
}
