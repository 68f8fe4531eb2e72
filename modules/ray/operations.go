package ray

import (
	"context"
	"errors"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform/informers"
)

// unprotected says what a cluster in a selected namespace lacks, or is empty.
func unprotected(cluster *rayv1.RayCluster, cfg *KubeRayConfiguration) string {
	switch prof, ours := storedProfile(cluster); {
	case runsElsewhere(cluster) || !selects(cfg, cluster.Namespace):
		return ""
	case !ours:
		return "keelson did not admit it; create it again"
	case prof.Auth != authOAuth && !demandsAToken(cluster, prof) && layersIn(cfg, cluster.Namespace).token:
		return "it has no token, so only NetworkPolicies close its dashboard"
	default:
		return ""
	}
}

// inspect reports what status and preflight have in common, around a line for each cluster.
func inspect(ctx context.Context, in module.Cluster, cfg *KubeRayConfiguration, f *module.Findings, each func(cluster *rayv1.RayCluster, crd crdFields)) error {
	if in.Lacks(rayv1.GroupVersion.WithKind("RayCluster")) {
		f.Notef("waiting for KubeRay's RayCluster CRD")
		return nil
	}
	var all rayv1.RayClusterList
	crd, crdErr := newSurroundings(in, in).crdFields(ctx)
	other, err := findCodeFlare(ctx, in)
	if err = errors.Join(err, crdErr, in.List(ctx, &all)); err != nil {
		return err
	}
	f.Notef("%d RayCluster(s)", len(all.Items))
	if !crd.authOptions {
		f.Alertf("KubeRay's CRD is too old to keep spec.authOptions, so no new cluster gets a token")
	}
	if err := other.alert(ctx, in, f); err != nil {
		return err
	}
	if err := errors.Join(checkOperator(ctx, in, cfg, all.Items, f), checkPrometheus(ctx, in, cfg, all.Items, f)); err != nil {
		return err
	}
	for _, cluster := range all.Items {
		each(&cluster, crd)
	}
	return nil
}

func runningPods(ctx context.Context, in module.Cluster, label, value string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := in.List(ctx, &pods, client.MatchingLabels{label: value}, client.MatchingFieldsSelector{Selector: informers.UnfinishedPods()})
	return pods.Items, err
}

// checkOperator finds the namespaces with RayClusters whose operator keelson cannot recognise.
func checkOperator(ctx context.Context, in module.Cluster, cfg *KubeRayConfiguration, clusters []rayv1.RayCluster, f *module.Findings) error {
	pods, err := runningPods(ctx, in, componentLabel, utils.ComponentName)
	if err != nil || len(clusters) == 0 {
		return err
	}
	if len(pods) == 0 {
		f.Notef("no pod has the label of KubeRay's operator; if it runs without, add it to modules.ray.dashboardPeers")
		return nil
	}
	namespaces := sets.New[string]()
	for _, cluster := range clusters {
		namespaces.Insert(cluster.Namespace)
	}
	for _, namespace := range sets.List(namespaces) {
		admitted := slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			// A user who may not ask gets no alert.
			allowed, err := operatesIn(ctx, in, accountOf(&pod), namespace)
			return allowed || err != nil || slices.Contains(cfg.OperatorNamespaces, pod.Namespace)
		})
		if !admitted {
			f.Alertf("no pod with the label of KubeRay's operator may write the status of RayClusters in %s, so none may reach their dashboards; "+
				"mend its RBAC, or add its namespace to modules.ray.operatorNamespaces", namespace)
		}
	}
	return nil
}

// checkPrometheus needs attention only if there are clusters, and no Prometheus at all may scrape them.
func checkPrometheus(ctx context.Context, in module.Cluster, cfg *KubeRayConfiguration, clusters []rayv1.RayCluster, f *module.Findings) error {
	pods, err := runningPods(ctx, in, "app.kubernetes.io/name", "prometheus")
	found := sets.New[string]()
	for _, pod := range pods {
		found.Insert(pod.Namespace)
	}
	blocked := found.Difference(sets.New(cfg.MonitoringNamespaces...))
	report := f.Notef
	if len(clusters) > 0 && len(blocked) == len(found) {
		report = f.Alertf
	}
	if len(blocked) > 0 {
		report("Prometheus in %s cannot scrape protected clusters; add its namespace to modules.ray.monitoringNamespaces", module.TruncatedList(sets.List(blocked)))
	}
	return err
}

func status(ctx context.Context, in module.Cluster, section KubeRayConfiguration, f *module.Findings) error {
	cfg := &section
	return inspect(ctx, in, cfg, f, func(cluster *rayv1.RayCluster, _ crdFields) {
		if why := unprotected(cluster, cfg); why != "" && enforces(cfg, cluster.Namespace) {
			f.Alertf("%s is unprotected: %s", module.NameOf(cluster), why)
		} else if why != "" {
			f.Notef("%s is unprotected, in a namespace where keelson only warns", module.NameOf(cluster))
		}
	})
}

func preflight(ctx context.Context, in module.Cluster, section KubeRayConfiguration, f *module.Findings) error {
	cfg := &section
	return inspect(ctx, in, cfg, f, func(cluster *rayv1.RayCluster, crd crdFields) {
		if _, ours := storedProfile(cluster); ours || runsElsewhere(cluster) || !enforces(cfg, cluster.Namespace) {
			return
		}
		name, prof := module.NameOf(cluster), decideProfile(cluster, cfg, false, crd)
		switch errs := checkNew(cluster, prof, cfg); {
		case len(errs) > 0:
			f.Alertf("%s runs on, but would be refused if created again: %v", name, errs.ToAggregate())
		case prof.Auth == authNone:
			f.Notef("%s runs on. If created again it gets no token, and NetworkPolicies close its dashboard", name)
		case !utils.IsAuthEnabled(&cluster.Spec):
			f.Notef("%s runs on. If created again, its clients will need a token", name)
		case prof.TLS == tlsKeelson:
			f.Notef("%s runs on. If created again, ray.init will need a client certificate", name)
		}
	})
}

func uninstall(ctx context.Context, in module.Cluster, _ KubeRayConfiguration, plan *module.Plan) error {
	var all rayv1.RayClusterList
	other, err := findCodeFlare(ctx, in)
	if err = errors.Join(err, in.ListOptional(ctx, &all)); err != nil {
		return err
	}
	protected := false
	for _, cluster := range all.Items {
		// Once CodeFlare is gone, nobody else would remove the finalizers of its clusters.
		_, ours := storedProfile(&cluster)
		if protected = protected || ours; !ours && other.configuration != "" {
			continue
		}
		if prof, _ := storedProfile(&cluster); prof.InPods && cluster.DeletionTimestamp == nil {
			plan.Obstacles = append(plan.Obstacles, "RayCluster "+module.NameOf(&cluster)+" gets TLS as its pods are created. Without keelson, new pods would have none")
		}
		if controllerutil.ContainsFinalizer(&cluster, oauthFinalizer) {
			plan.Kept = append(plan.Kept, "the ClusterRoleBinding of "+module.NameOf(&cluster)+"'s OAuth proxy; delete it with the cluster")
		}
		module.Edit(plan, in, "remove the finalizer of RayCluster", &cluster, func(cluster *rayv1.RayCluster) bool {
			return controllerutil.RemoveFinalizer(cluster, oauthFinalizer)
		})
	}
	if protected {
		plan.Kept = append(plan.Kept, "each RayCluster's token, CA and NetworkPolicies. Its new pods still pull keelson's image")
	}
	return nil
}
