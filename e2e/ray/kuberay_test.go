package ray_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	certmanager "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	certmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	gocmp "github.com/google/go-cmp/cmp"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/ray/raytest"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// $KEELSON_RAY_SAMPLES may name another directory of manifests, such as KubeRay's own.
func TestKubeRayRunsWhatWeProtect(t *testing.T) {
	c := bin.Start(t, "--nodes", "6")
	raytest.RunKubeRay(t, c)
	samples := raytest.Samples(t)
	if dir := os.Getenv("KEELSON_RAY_SAMPLES"); dir != "" {
		samples = os.DirFS(dir)
	}
	files, err := fs.Glob(samples, "*.yaml")
	Must(t, errors.Join(err, Want("whether there are samples", len(files) > 0, true)))
	for _, file := range files {
		t.Run(file, func(t *testing.T) {
			objects, err := manifest.Read(samples, file)
			Must(t, err)
			namespace := c.Namespace(t)
			for _, obj := range objects {
				if namespaced, _ := c.IsObjectNamespaced(obj); namespaced {
					obj.SetNamespace(namespace)
				}
				if own, _, _ := unstructured.NestedBool(obj.Object, "spec", "tlsOptions", "enabled"); own {
					standInForCertManager(t, c, obj)
				}
			}
			c.ApplyAll(t, objects...)
			cluster := raytest.AwaitPods(t, c, namespace)
			c.ApplyAll(t, objects...)
			for _, obj := range objects {
				if mode, _, _ := unstructured.NestedString(obj.Object, "spec", "submissionMode"); obj.GetKind() == "RayJob" && mode == "K8sJobMode" {
					submitter := Read[batchv1.Job](t, c, namespace, obj.GetName()).Spec.Template.Spec.Containers[0]
					Must(t, Want("whether the submitter has the token", utils.EnvVarExists(utils.RAY_AUTH_TOKEN_ENV_VAR, submitter.Env), true))
				}
			}
			// KubeRay itself rewrites the spec once when it adds a finalizer.
			after := raytest.AwaitPods(t, c, namespace)
			Must(t, errors.Join(Want("the generation", after.Generation, int64(1+len(after.Finalizers))), Want("the cluster", after.UID, cluster.UID)))
		})
	}
}

func TestKubeRayGoesOnWorking(t *testing.T) {
	c := bin.Start(t, "--nodes", "2", "--replicas", "0")
	keelson := c.Daemon(t)
	raytest.RunKubeRay(t, c)

	t.Run("a RayService that overwrites its cluster's spec keeps the protection, and no pod is replaced", func(t *testing.T) {
		service := raytest.Sample(t, "service.yaml", c.Namespace(t))
		c.ApplyAll(t, service)
		before := raytest.AwaitPods(t, c, service.GetNamespace())
		path := []string{"spec", "rayClusterConfig", "workerGroupSpecs"}
		groups, _, _ := unstructured.NestedSlice(service.Object, path...)
		added := runtime.DeepCopyJSONValue(groups[0]).(map[string]any)
		added["groupName"] = "added"
		Must(t, unstructured.SetNestedSlice(service.Object, append(groups, added), path...))
		// KubeRay updates in place only the cluster that serves, which takes a real Ray.
		Eventually(t, func() error {
			return c.Status().Patch(t.Context(), service.DeepCopy(), client.RawPatch(types.MergePatchType,
				fmt.Appendf(nil, `{"status":{"activeServiceStatus":{"rayClusterName":%q},"pendingServiceStatus":null}}`, before.Name)))
		})
		c.ApplyAll(t, service)
		Eventually(t, func() error {
			return Want("groups", len(Read[rayv1.RayCluster](t, c, before.Namespace, before.Name).Spec.WorkerGroupSpecs), len(groups)+1)
		})
		after := raytest.AwaitPods(t, c, before.Namespace)
		Must(t, errors.Join(Want("the cluster", after.UID, before.UID),
			Want("the change to the head", gocmp.Diff(before.Spec.HeadGroupSpec, after.Spec.HeadGroupSpec), "")))
	})

	t.Run("Redis is cleaned up by a pod that needs no CA", func(t *testing.T) {
		manifest := Example(t, "ray.yaml", c.Namespace(t))[0]
		Must(t, unstructured.SetNestedField(manifest.Object, "redis:6379", "spec", "gcsFaultToleranceOptions", "redisAddress"))
		c.ApplyAll(t, manifest)
		cluster := raytest.AwaitPods(t, c, manifest.GetNamespace())
		Must(t, c.Delete(t.Context(), cluster))
		var pods []corev1.Pod
		Eventually(t, func() error {
			pods = c.Pods(t, cluster.Namespace, client.MatchingLabels{utils.RayNodeTypeLabelKey: string(rayv1.RedisCleanupNode)})
			return Want("cleanup pods", len(pods), 1)
		})
		runIssuer(t, &pods[0], "127.0.0.9", nil)
		c.Annotate(t, &pods[0], knobs.PodState, knobs.Succeeded)
		Eventually(t, Gone(t, c, cluster))
	})

	t.Run("while keelson is down, a new worker gets its certificate", func(t *testing.T) {
		manifest := Example(t, "ray.yaml", c.Namespace(t))[0]
		c.ApplyAll(t, manifest)
		cluster := raytest.AwaitPods(t, c, manifest.GetNamespace())
		ca, known := Read[corev1.Secret](t, c, cluster.Namespace, raytest.DemoCA), c.Pods(t, cluster.Namespace)
		Must(t, errors.Join(keelson.Stop(),
			c.Patch(t.Context(), cluster, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"replace","path":"/spec/workerGroupSpecs/0/replicas","value":3}]`)))))
		raytest.AwaitPods(t, c, cluster.Namespace)
		added := slices.DeleteFunc(c.Pods(t, cluster.Namespace), func(pod corev1.Pod) bool {
			return slices.ContainsFunc(known, func(old corev1.Pod) bool { return old.UID == pod.UID })
		})
		out := runIssuer(t, &added[0], "127.0.0.9", ca)
		leaf, err := tls.LoadX509KeyPair(filepath.Join(out, "server.crt"), filepath.Join(out, "server.key"))
		Must(t, err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(ca.Data["ca.crt"])
		_, err = leaf.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "127.0.0.9"})
		Must(t, err)
	})
}

func standInForCertManager(t *testing.T, c *Cluster, cluster client.Object) {
	for _, role := range []rayv1.RayNodeType{rayv1.HeadNode, rayv1.WorkerNode} {
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: cluster.GetNamespace(), Name: utils.GetTLSSecretName(cluster.GetName(), role)},
			StringData: map[string]string{"tls.crt": "-", "tls.key": "-", "ca.crt": "-"},
		}
		cert := &certmanager.Certificate{
			ObjectMeta: metav1.ObjectMeta{Namespace: secret.Namespace, Name: utils.GetTLSCertName(cluster.GetName(), role)},
			Spec:       certmanager.CertificateSpec{SecretName: secret.Name, IssuerRef: certmeta.IssuerReference{Name: "none"}},
		}
		Must(t, errors.Join(c.Create(t.Context(), secret), c.Create(t.Context(), cert)))
		cert.Status.Conditions = []certmanager.CertificateCondition{{Type: certmanager.CertificateConditionReady, Status: certmeta.ConditionTrue, ObservedGeneration: 1}}
		Must(t, c.Status().Update(t.Context(), cert))
	}
}
