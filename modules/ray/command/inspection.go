package command

import (
	"context"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/ray/lookup"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/resources"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// inspection makes the checks that status and preflight have in common.
type inspection struct {
	client   module.Cluster
	cfg      *settings.Config
	findings *module.Findings

	// run fills these in.
	clusters []rayv1.RayCluster
	crd      profile.CRDFields
}

func (in *inspection) run(ctx context.Context) error {
	if in.client.Lacks(rayv1.GroupVersion.WithKind("RayCluster")) {
		in.findings.Notef("waiting for KubeRay's RayCluster CRD")
		return nil
	}
	var list rayv1.RayClusterList
	if err := in.client.List(ctx, &list); err != nil {
		return err
	}
	crd, err := lookup.ForCommand(in.client).CRDFields(ctx)
	if err != nil {
		return err
	}
	in.clusters = list.Items
	in.crd = crd

	in.findings.Notef("%d RayCluster(s)", len(in.clusters))
	if !crd.AuthOptions {
		in.findings.Alertf("KubeRay's CRD is too old to keep spec.authOptions, so no new cluster gets a token")
	}
	if err := in.checkCodeFlare(ctx); err != nil {
		return err
	}
	if err := in.checkOperator(ctx); err != nil {
		return err
	}
	return in.checkPrometheus(ctx)
}

// checkCodeFlare reports the CodeFlare operator, or what is left of one that was only partly removed.
func (in *inspection) checkCodeFlare(ctx context.Context) error {
	codeFlare, err := lookup.ForCommand(in.client).CodeFlare(ctx)
	if err != nil {
		return err
	}
	if codeFlare.Installed() {
		in.findings.Alertf("%s", codeFlare)
		return nil
	}

	var configurations admissionregistrationv1.ValidatingWebhookConfigurationList
	if err := in.client.List(ctx, &configurations); err != nil {
		return err
	}
	for _, configuration := range configurations.Items {
		for _, webhook := range configuration.Webhooks {
			if webhook.Name == "vraycluster.ray.openshift.ai" {
				in.findings.Alertf("the CodeFlare operator's validating webhook configuration %s still judges every cluster; delete it",
					configuration.Name)
			}
		}
	}
	deployments, err := in.client.Deployed(ctx, "codeflare-operator-manager")
	for _, name := range deployments {
		in.findings.Alertf("the CodeFlare operator %s is running, and writes the same objects as keelson; scale it to 0", name)
	}
	return err
}

// checkOperator reports the namespaces that have RayClusters, but no operator that keelson can recognise.
func (in *inspection) checkOperator(ctx context.Context) error {
	pods, err := in.unfinishedPods(ctx, client.MatchingLabels{resources.ComponentLabel: utils.ComponentName})
	if err != nil || len(in.clusters) == 0 {
		return err
	}
	if len(pods) == 0 {
		in.findings.Notef("no pod has the label of KubeRay's operator; if it runs without, add it to modules.ray.dashboardPeers")
		return nil
	}
	namespaces := sets.New[string]()
	for i := range in.clusters {
		namespaces.Insert(in.clusters[i].Namespace)
	}
	for _, namespace := range sets.List(namespaces) {
		mayBeOperator := func(pod corev1.Pod) bool {
			allowed, err := lookup.IsOperatorAccount(ctx, in.client, lookup.ServiceAccountOf(&pod), namespace)
			// A user who may not create the review gets no alert.
			return allowed || err != nil || slices.Contains(in.cfg.OperatorNamespaces, pod.Namespace)
		}
		if !slices.ContainsFunc(pods, mayBeOperator) {
			in.findings.Alertf("no pod with the label of KubeRay's operator may write the status of RayClusters in %s, "+
				"so none may reach their dashboards; mend its RBAC, or add its namespace to modules.ray.operatorNamespaces", namespace)
		}
	}
	return nil
}

// checkPrometheus reports each Prometheus that the policies shut out. That needs attention only if there are
// clusters, and no Prometheus at all may scrape them.
func (in *inspection) checkPrometheus(ctx context.Context) error {
	pods, err := in.unfinishedPods(ctx, client.MatchingLabels{"app.kubernetes.io/name": "prometheus"})
	if err != nil {
		return err
	}
	namespaces := sets.New[string]()
	for i := range pods {
		namespaces.Insert(pods[i].Namespace)
	}
	blocked := namespaces.Difference(sets.New(in.cfg.MonitoringNamespaces...))
	if blocked.Len() == 0 {
		return nil
	}
	report := in.findings.Notef
	if len(in.clusters) > 0 && blocked.Equal(namespaces) {
		report = in.findings.Alertf
	}
	report("Prometheus in %s cannot scrape protected clusters; add its namespace to modules.ray.monitoringNamespaces",
		module.TruncatedList(sets.List(blocked)))
	return nil
}

func (in *inspection) unfinishedPods(ctx context.Context, labels client.MatchingLabels) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := in.client.List(ctx, &pods, labels, client.MatchingFieldsSelector{Selector: informers.UnfinishedPods()})
	return pods.Items, err
}
