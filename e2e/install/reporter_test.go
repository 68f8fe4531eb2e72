//go:build install

package install_test

import (
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/manifest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
)

func TestChartLetsEachReporterWriteOnlyItsOwnNodesReport(t *testing.T) {
	t.Parallel()
	const name = "keelson-reporter"
	c := bin.Start(t, "--install=false", "--nodes", "0", "--crds=false")
	own := BareNode(t, c, map[string]string{corev1.LabelOSStable: "linux"})
	shell(t, c, "helm install"+release+"--create-namespace --set replicas=0,reporter.enabled=true,reporter.namespace="+name)

	// The CRD and the namespace exist by now, and must stay in the release.
	shell(t, c, "helm upgrade"+release+"--reuse-values")
	shell(t, c, "helm rollback keelson 1 --namespace keelson-system")

	container := Read[appsv1.DaemonSet](t, c, name, name).Spec.Template.Spec.Containers[0]
	Must(t, Want("whether it is privileged", container.SecurityContext.Privileged != nil, false))
	for _, mount := range container.VolumeMounts {
		Must(t, Want("whether "+mount.MountPath+" is read-only", mount.ReadOnly, true))
	}

	var pods []corev1.Pod
	Eventually(t, func() error {
		pods = c.Pods(t, name, client.MatchingFields{"spec.nodeName": own.Name})
		return Want("the node's reporters", len(pods), 1)
	})
	connect := func(bound *authenticationv1.BoundObjectReference) client.Client {
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: bound}}
		token, err := c.Kube.CoreV1().ServiceAccounts(name).CreateToken(t.Context(), name, request, metav1.CreateOptions{})
		Must(t, err)
		cfg := rest.AnonymousClientConfig(c.Config)
		cfg.BearerToken = token.Status.Token
		connected, err := manifest.NewClient(cfg)
		Must(t, err)
		return connected
	}
	reporter := connect(&authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pods[0].Name})
	unbound := connect(nil)
	m, err := machine.New(machine.Standard("single-numa-node", "container"))
	Must(t, err)

	const refusal = "only the report of the node that it runs on"
	Eventually(t, func() error {
		return errors.Join(
			Refused(reporter.Create(t.Context(), m.OwnReport("another"), client.DryRunAll), refusal),
			Refused(unbound.Create(t.Context(), m.OwnReport(own.Name), client.DryRunAll), refusal),
		)
	})
	Must(t, reporter.Create(t.Context(), m.OwnReport(own.Name)))
	another := m.OwnReport("another")
	Must(t, c.Create(t.Context(), another))
	Must(t, Refused(reporter.Update(t.Context(), another), refusal))
}
