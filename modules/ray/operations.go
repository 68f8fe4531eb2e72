package ray

import (
	"context"
	"errors"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/keelson-io/keelson/modules/platform"
)

// Operations is the module's part in the commands that span modules.
func Operations() platform.Operations {
	types := runtime.NewSchemeBuilder(rayv1.AddToScheme, apiextensionsv1.AddToScheme)
	return platform.Operations{Module: "ray", Types: types.AddToScheme, Status: status, Preflight: preflight, Leftovers: leftovers}
}

// unprotected says what a cluster in a selected namespace lacks, or is empty.
func unprotected(cluster *rayv1.RayCluster, cfg *KubeRayConfiguration) string {
	switch prof, ours := storedProfile(cluster); {
	case runsElsewhere(cluster) || !selects(cfg, cluster.Namespace):
		return ""
	case !ours:
		return "keelson did not admit it; create it again"
	case prof.Auth != authOAuth && !hasToken(cluster, prof):
		return "it has no token, so only NetworkPolicies close its dashboard"
	default:
		return ""
	}
}

// inspect reports what status and preflight have in common, around a line for each cluster.
func inspect(ctx context.Context, in platform.Inspection, f *platform.Findings, each func(cluster *rayv1.RayCluster, keepsToken bool)) error {
	if in.Lacks(rayv1.GroupVersion.WithKind("RayCluster")) {
		f.Notef("waiting for KubeRay's RayCluster CRD")
		return nil
	}
	var all rayv1.RayClusterList
	var operators corev1.PodList
	keepsToken, crdErr := (&definition{cache: in, live: in}).keepsToken(ctx)
	other, err := findCodeFlare(ctx, in)
	if err = errors.Join(err, crdErr, in.List(ctx, &all), in.List(ctx, &operators, client.MatchingLabels{"app.kubernetes.io/component": utils.ComponentName},
		client.MatchingFieldsSelector{Selector: platform.UnfinishedPods()})); err != nil {
		return err
	}
	f.Notef("%d RayCluster(s)", len(all.Items))
	if !keepsToken {
		f.Alertf("KubeRay's CRD is too old to keep spec.authOptions, so no new cluster gets a token")
	}
	if err := other.alert(ctx, in, f); err != nil {
		return err
	}
	for _, pod := range operators.Items {
		if !slices.Contains(in.Config.Modules.Ray.OperatorNamespaces, pod.Namespace) {
			f.Alertf("KubeRay's operator %s cannot reach the dashboards of protected clusters; add its namespace to modules.ray.operatorNamespaces", platform.NameOf(&pod))
		}
	}
	for _, cluster := range all.Items {
		each(&cluster, keepsToken)
	}
	return nil
}

func status(ctx context.Context, in platform.Inspection, f *platform.Findings) error {
	cfg := &in.Config.Modules.Ray
	return inspect(ctx, in, f, func(cluster *rayv1.RayCluster, _ bool) {
		if why := unprotected(cluster, cfg); why != "" && enforces(cfg, cluster.Namespace) {
			f.Alertf("%s is unprotected: %s", platform.NameOf(cluster), why)
		} else if why != "" {
			f.Notef("%s is unprotected, in a namespace where keelson only warns", platform.NameOf(cluster))
		}
	})
}

func preflight(ctx context.Context, in platform.Inspection, f *platform.Findings) error {
	cfg := &in.Config.Modules.Ray
	return inspect(ctx, in, f, func(cluster *rayv1.RayCluster, keepsToken bool) {
		if _, ours := storedProfile(cluster); ours || runsElsewhere(cluster) || !enforces(cfg, cluster.Namespace) {
			return
		}
		name, prof := platform.NameOf(cluster), decideProfile(cluster, cfg, false, keepsToken)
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

func leftovers(ctx context.Context, in platform.Inspection, plan *platform.Removal) error {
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
		if controllerutil.ContainsFinalizer(&cluster, oauthFinalizer) {
			plan.Kept = append(plan.Kept, "the ClusterRoleBinding of "+platform.NameOf(&cluster)+"'s OAuth proxy; delete it with the cluster")
		}
		platform.Edit(plan, in, "remove the finalizer of RayCluster", &cluster, func(cluster *rayv1.RayCluster) bool {
			return controllerutil.RemoveFinalizer(cluster, oauthFinalizer)
		})
	}
	if protected {
		plan.Kept = append(plan.Kept, "each RayCluster's token, CA and NetworkPolicies. Its new pods still pull keelson's image")
	}
	return nil
}
