package raytest

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	certmanager "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	kuberayconfig "github.com/ray-project/kuberay/ray-operator/apis/config/v1alpha1"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	kuberay "github.com/ray-project/kuberay/ray-operator/controllers/ray"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/batchscheduler"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	"github.com/ray-project/kuberay/ray-operator/pkg/features"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// RunKubeRay runs KubeRay's real controllers in the test's process.
func RunKubeRay(t *testing.T, c *Cluster) { RunKubeRayWith(t, c, "") }

// RunKubeRayWith also sets the operator's --batch-scheduler.
func RunKubeRayWith(t *testing.T, c *Cluster, batchScheduler string) {
	InstallCRDsFromModule(t, c, "github.com/ray-project/kuberay/ray-operator", "config/crd/bases/ray.io_ray[js]*.yaml")
	InstallCRDsFromModule(t, c, "github.com/cert-manager/cert-manager", "deploy/crds/cert-manager.io_certificates.yaml")
	Must(t, certmanager.AddToScheme(c.Scheme()))
	features.SetFeatureGateDuringTest(t, features.RayClusterNetworkPolicy, true)
	features.SetFeatureGateDuringTest(t, features.RayClusterMTLS, true)
	mgr, err := manager.New(c.Config, manager.Options{
		Scheme: c.Scheme(), Metrics: server.Options{BindAddress: "0"}, Controller: ctrlconfig.Controller{SkipNameValidation: new(true)},
	})
	Must(t, err)
	// Through the API server's proxy, KubeRay dials no name of its own.
	clients := kuberayconfig.Configuration{UseKubernetesProxy: true}
	ctx := t.Context()
	options := kuberay.RayClusterReconcilerOptions{CertManagerAvailable: true}
	if batchScheduler != "" {
		options.BatchSchedulerManager, err = batchscheduler.NewSchedulerManager(
			ctx, kuberayconfig.Configuration{BatchScheduler: batchScheduler}, c.Config, mgr.GetClient())
		Must(t, err)
	}
	Must(t, kuberay.NewReconciler(mgr, options).SetupWithManager(mgr, 2))
	Must(t, kuberay.NewRayJobReconciler(ctx, mgr, kuberay.RayJobReconcilerOptions{}, clients).SetupWithManager(mgr, 2))
	Must(t, kuberay.NewRayServiceReconciler(ctx, mgr, clients).SetupWithManager(mgr, 2))
	go func() { _ = mgr.Start(ctx) }()
}

// AwaitPods waits until KubeRay has made the pods of the namespace's only cluster. Each pod must have TLS, and a
// token if the cluster states its rayVersion.
func AwaitPods(t *testing.T, c *Cluster, namespace string) (cluster *rayv1.RayCluster) {
	t.Helper()
	Eventually(t, func() error {
		var list rayv1.RayClusterList
		if err := c.List(t.Context(), &list, client.InNamespace(namespace)); err != nil {
			return err
		}
		if err := Want("clusters", len(list.Items), 1); err != nil {
			return err
		}
		cluster = &list.Items[0]
		Must(t, utils.ValidateRayClusterSpec(&cluster.Spec, cluster.Annotations))
		pods := c.Pods(t, namespace, client.MatchingLabels{utils.RayClusterLabelKey: cluster.Name})
		err := Want("pods", len(pods), 1+int(utils.CalculateDesiredReplicas(cluster)))
		for _, pod := range pods {
			err = errors.Join(err, checkProtected(&pod, cluster.Spec.RayVersion != ""))
		}
		return err
	})
	return cluster
}

// checkProtected checks the variables of each container that talks to Ray.
func checkProtected(pod *corev1.Pod, wantToken bool) error {
	for i, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		usesGRPC := i == 0 || container.Name == "autoscaler" || container.Name == "wait-gcs-ready"
		if usesGRPC && !slices.Contains(container.Env, corev1.EnvVar{Name: utils.RAY_USE_TLS, Value: "1"}) {
			return fmt.Errorf("container %s of %s lacks TLS: %v", container.Name, pod.Name, container.Env)
		}
		needsToken := wantToken && (usesGRPC || container.Name == utils.SubmitterContainerName)
		if needsToken && !slices.Contains(container.Env, corev1.EnvVar{Name: utils.RAY_AUTH_MODE_ENV_VAR, Value: "token"}) {
			return fmt.Errorf("container %s of %s lacks the token: %v", container.Name, pod.Name, container.Env)
		}
	}
	return nil
}
