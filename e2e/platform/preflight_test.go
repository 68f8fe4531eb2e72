package platform_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-io/keelson/deploy"
	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestPreflightSaysWhatWouldChangeOrBreak(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--install=false", "--nodes", "1")
	t.Run("an empty cluster passes", func(t *testing.T) {
		out, err := c.Run(t, "preflight")
		Must(t, err)
		Must(t, Contains(out, "is supported", "CRD would be installed", "1 of 1 nodes report"))
	})

	// Without its annotations, the CRD looks like that of Uniffle's operator.
	crds, err := manifest.Read(deploy.Files, "crds/*.yaml")
	Must(t, err)
	crds[0].SetAnnotations(nil)
	Must(t, manifest.InstallCRD(t.Context(), c, crds[0]))

	namespace := shuffletest.NewService(t, c).Edit(`{shuffleServer: {hostNetwork: true}}`).Apply().Namespace
	c.Merge(t, Read[corev1.Namespace](t, c, "", namespace),
		`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"baseline"}}}`)

	raytest.CreateCluster(t, c, "default")
	withoutAuth := Example(t, "ray.yaml", namespace)[0]
	Must(t, unstructured.SetNestedField(withoutAuth.Object, "disabled", "spec", "authOptions", "mode"))
	kubeRay := shapes.Pod("kuberay", "1")
	kubeRay.Labels = map[string]string{"app.kubernetes.io/component": "kuberay-operator"}
	CreatePod(t, c, "default", kubeRay)

	katalyst := Example(t, "lifecycle.yaml", "default")[1]
	katalyst.SetName("katalyst-scheduler")
	c.ApplyAll(t, withoutAuth, katalyst)

	out, err := c.Run(t, "preflight")
	Must(t, Refused(err))
	for name, says := range map[string]string{
		"a CRD of Uniffle's operator":                      "CRD is not keelson's",
		"a shuffle service that Pod Security would refuse": namespace + "/demo needs host access",
		"a RayCluster whose clients have no token":         "default/demo runs on. If created again, its clients will need a token",
		"a RayCluster that switches authentication off":    namespace + "/demo runs on, but would be refused",
		"a KubeRay operator that the policies would block": "operatorNamespaces",
		"Katalyst's scheduler":                             "Katalyst's scheduler default/katalyst-scheduler",
	} {
		t.Run(name, func(t *testing.T) { Must(t, Contains(out, says)) })
	}
	t.Run("only the chosen modules are checked", func(t *testing.T) {
		_, err := c.Run(t, "preflight", "--modules", "lifecycle")
		Must(t, err)
	})
}
