package e2e

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	certmanager "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	certmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	gocmp "github.com/google/go-cmp/cmp"
	kuberayconfig "github.com/ray-project/kuberay/ray-operator/apis/config/v1alpha1"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	kuberay "github.com/ray-project/kuberay/ray-operator/controllers/ray"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	"github.com/ray-project/kuberay/ray-operator/pkg/features"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// installFromModule applies the CRDs that a Go module ships.
func installFromModule(t *testing.T, c *Cluster, module, pattern string) {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	Must(t, err)
	crds, err := manifest.Read(os.DirFS(strings.TrimSpace(string(dir))), pattern)
	Must(t, err)
	c.ApplyAll(t, crds...)
	for _, crd := range crds {
		group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
		Eventually(t, func() error {
			served, err := c.Kube.Discovery().ServerResourcesForGroupVersion(group + "/v1")
			return errors.Join(err, contains(fmt.Sprint(served), strings.TrimSuffix(crd.GetName(), "."+group)))
		})
	}
}

func runKubeRay(t *testing.T, c *Cluster) {
	installFromModule(t, c, "github.com/ray-project/kuberay/ray-operator", "config/crd/bases/ray.io_ray[js]*.yaml")
	installFromModule(t, c, "github.com/cert-manager/cert-manager", "deploy/crds/cert-manager.io_certificates.yaml")
	Must(t, certmanager.AddToScheme(c.Scheme()))
	features.SetFeatureGateDuringTest(t, features.RayClusterNetworkPolicy, true)
	features.SetFeatureGateDuringTest(t, features.RayClusterMTLS, true)
	mgr, err := manager.New(c.Config, manager.Options{
		Scheme: c.Scheme(), Metrics: server.Options{BindAddress: "0"}, Controller: ctrlconfig.Controller{SkipNameValidation: new(true)},
	})
	Must(t, err)
	// Through the API server's proxy, KubeRay dials no name of its own.
	ctx, clients := t.Context(), kuberayconfig.Configuration{UseKubernetesProxy: true}
	Must(t, errors.Join(
		kuberay.NewReconciler(mgr, kuberay.RayClusterReconcilerOptions{CertManagerAvailable: true}).SetupWithManager(mgr, 2),
		kuberay.NewRayJobReconciler(ctx, mgr, kuberay.RayJobReconcilerOptions{}, clients).SetupWithManager(mgr, 2),
		kuberay.NewRayServiceReconciler(ctx, mgr, clients).SetupWithManager(mgr, 2)))
	go func() { _ = mgr.Start(ctx) }()
}

// $KEELSON_RAY_SAMPLES may name another directory of manifests, such as KubeRay's own.
func TestKubeRayRunsWhatWeProtect(t *testing.T) {
	c := bin.Start(t, "--nodes", "6")
	runKubeRay(t, c)
	samples := os.DirFS(cmp.Or(os.Getenv("KEELSON_RAY_SAMPLES"), "testdata/ray"))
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
			cluster := awaitRayPods(t, c, namespace)
			c.ApplyAll(t, objects...)
			for _, obj := range objects {
				if mode, _, _ := unstructured.NestedString(obj.Object, "spec", "submissionMode"); obj.GetKind() == "RayJob" && mode == "K8sJobMode" {
					submitter := Read[batchv1.Job](t, c, namespace, obj.GetName()).Spec.Template.Spec.Containers[0]
					Must(t, Want("whether the submitter has the token", utils.EnvVarExists(utils.RAY_AUTH_TOKEN_ENV_VAR, submitter.Env), true))
				}
			}
			// KubeRay itself rewrites the spec once when it adds a finalizer.
			after := awaitRayPods(t, c, namespace)
			Must(t, errors.Join(Want("the generation", after.Generation, int64(1+len(after.Finalizers))), Want("the cluster", after.UID, cluster.UID)))
		})
	}
}

func TestKubeRayGoesOnWorking(t *testing.T) {
	c := bin.Start(t, "--nodes", "2", "--replicas", "0")
	keelson := c.Daemon(t)
	runKubeRay(t, c)

	t.Run("a RayService that overwrites its cluster's spec keeps the protection, and no pod is replaced", func(t *testing.T) {
		service := raySample(t, "service.yaml", c.Namespace(t))
		c.ApplyAll(t, service)
		before := awaitRayPods(t, c, service.GetNamespace())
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
		after := awaitRayPods(t, c, before.Namespace)
		Must(t, errors.Join(Want("the cluster", after.UID, before.UID),
			Want("the change to the head", gocmp.Diff(before.Spec.HeadGroupSpec, after.Spec.HeadGroupSpec), "")))
	})

	t.Run("Redis is cleaned up by a pod that needs no CA", func(t *testing.T) {
		manifest := Example(t, "ray.yaml", c.Namespace(t))[0]
		Must(t, unstructured.SetNestedField(manifest.Object, "redis:6379", "spec", "gcsFaultToleranceOptions", "redisAddress"))
		c.ApplyAll(t, manifest)
		cluster := awaitRayPods(t, c, manifest.GetNamespace())
		Must(t, c.Delete(t.Context(), cluster))
		var pods []corev1.Pod
		Eventually(t, func() error {
			pods = c.Pods(t, cluster.Namespace, client.MatchingLabels{utils.RayNodeTypeLabelKey: string(rayv1.RedisCleanupNode)})
			return Want("cleanup pods", len(pods), 1)
		})
		runIssuer(t, &pods[0], "127.0.0.9", nil)
		c.Annotate(t, &pods[0], knobs.PodState, knobs.Succeeded)
		Eventually(t, gone(t, c, cluster))
	})

	t.Run("while keelson is down, a new worker gets its certificate", func(t *testing.T) {
		manifest := Example(t, "ray.yaml", c.Namespace(t))[0]
		c.ApplyAll(t, manifest)
		cluster := awaitRayPods(t, c, manifest.GetNamespace())
		ca, known := Read[corev1.Secret](t, c, cluster.Namespace, demoCA), c.Pods(t, cluster.Namespace)
		Must(t, errors.Join(keelson.Stop(),
			c.Patch(t.Context(), cluster, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"replace","path":"/spec/workerGroupSpecs/0/replicas","value":3}]`)))))
		awaitRayPods(t, c, cluster.Namespace)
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

// awaitRayPods waits until KubeRay has made the pods of the namespace's one cluster, each with TLS, and a token if its Ray's version is stated.
func awaitRayPods(t *testing.T, c *Cluster, namespace string) (cluster *rayv1.RayCluster) {
	t.Helper()
	Eventually(t, func() error {
		var list rayv1.RayClusterList
		if err := errors.Join(c.List(t.Context(), &list, client.InNamespace(namespace)), Want("clusters", len(list.Items), 1)); err != nil {
			return err
		}
		cluster = &list.Items[0]
		Must(t, utils.ValidateRayClusterSpec(&cluster.Spec, cluster.Annotations))
		pods := c.Pods(t, namespace, client.MatchingLabels{utils.RayClusterLabelKey: cluster.Name})
		err := Want("pods", len(pods), 1+int(utils.CalculateDesiredReplicas(cluster)))
		for _, pod := range pods {
			for i, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
				has := func(name, value string) bool {
					return slices.Contains(container.Env, corev1.EnvVar{Name: name, Value: value})
				}
				token := cluster.Spec.RayVersion != ""
				dials := i == 0 || container.Name == "autoscaler" || container.Name == "wait-gcs-ready"
				if dials && !has(utils.RAY_USE_TLS, "1") || token && (dials || container.Name == utils.SubmitterContainerName) && !has(utils.RAY_AUTH_MODE_ENV_VAR, "token") {
					err = errors.Join(err, fmt.Errorf("container %s of %s lacks TLS or the token: %v", container.Name, pod.Name, container.Env))
				}
			}
		}
		return err
	})
	return cluster
}
