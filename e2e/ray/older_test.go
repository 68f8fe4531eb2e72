//go:build peers

package ray_test

import (
	"errors"
	"os"
	"os/exec"
	"testing"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// $KUBERAY_OPERATOR is the program of an older KubeRay, and $KUBERAY_CRDS the directory with its CRDs.
func TestRealRayJobSubmitterOfAnOlderKubeRayReachesTheDashboard(t *testing.T) {
	if os.Getenv("KUBERAY_OPERATOR") == "" {
		t.Skip("it needs KUBERAY_OPERATOR and KUBERAY_CRDS")
	}
	RequireNoWayOut(t)
	c := bin.Start(t)
	crds, err := manifest.Read(os.DirFS(os.Getenv("KUBERAY_CRDS")), "*.yaml")
	Must(t, err)
	for _, crd := range crds {
		newer := crd.DeepCopy()
		if c.Get(t.Context(), client.ObjectKeyFromObject(crd), newer) == nil {
			Must(t, c.Delete(t.Context(), newer))
			Eventually(t, Gone(t, c, newer))
		}
		Must(t, manifest.InstallCRD(t.Context(), c, crd))
	}
	operator := exec.CommandContext(t.Context(), os.Getenv("KUBERAY_OPERATOR"), "--kubeconfig", c.Kubeconfig,
		"--enable-leader-election=false", "--metrics-addr=0", "--health-probe-bind-address=0", "--use-kubernetes-proxy")
	Must(t, operator.Start())
	t.Cleanup(func() { _ = operator.Wait() })

	namespace := c.Namespace(t)
	Eventually(t, func() error { return c.Create(t.Context(), raytest.Sample(t, "job-k8sjob.yaml", namespace)) })
	var submitters []corev1.Pod
	Eventually(t, func() error {
		submitters = c.Pods(t, namespace, client.HasLabels{"batch.kubernetes.io/job-name"})
		return Want("submitters", len(submitters), 1)
	})
	cluster := Read[rayv1.RayCluster](t, c, namespace, rayPod(t, c, namespace, "head").Labels["ray.io/cluster"])
	t.Log("The submitter's labels are", submitters[0].Labels)
	Must(t, errors.Join(Want("its newer label", submitters[0].Labels["ray.io/originated-from-crd"], ""), Want("the cluster's auth", cluster.Spec.AuthOptions, nil)))
	raytest.AwaitOpenPorts(t, c, namespace, cluster.Name, namespace, "client serve")
	raytest.AwaitOpenPorts(t, c, namespace, cluster.Name, namespace+"/"+submitters[0].Name, "dashboard client serve")
}
