package command

import (
	"context"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/ray/lookup"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/resources"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// Uninstall plans to remove the finalizers that nobody would handle without keelson. Clusters keep their protection.
func Uninstall(ctx context.Context, c module.Cluster, _ settings.Config, plan *module.Plan) error {
	codeFlare, err := lookup.ForCommand(c).CodeFlare(ctx)
	if err != nil {
		return err
	}
	var list rayv1.RayClusterList
	if err := c.ListOptional(ctx, &list); err != nil {
		return err
	}
	anyProtected := false
	for i := range list.Items {
		cluster := &list.Items[i]
		prof, protected := profile.Stored(cluster)
		anyProtected = anyProtected || protected
		// While the CodeFlare operator is installed, it handles the finalizers of its own clusters.
		if !protected && codeFlare.Installed() {
			continue
		}
		name := module.NameOf(cluster)
		if prof.InPods && cluster.DeletionTimestamp == nil {
			plan.Obstacles = append(plan.Obstacles,
				"RayCluster "+name+" gets TLS as its pods are created. Without keelson, new pods would have none")
		}
		if controllerutil.ContainsFinalizer(cluster, resources.OAuthFinalizer) {
			plan.Kept = append(plan.Kept, "the ClusterRoleBinding of "+name+"'s OAuth proxy; delete it with the cluster")
		}
		module.Edit(plan, c, "remove the finalizer of RayCluster", cluster, func(latest *rayv1.RayCluster) bool {
			return controllerutil.RemoveFinalizer(latest, resources.OAuthFinalizer)
		})
	}
	if anyProtected {
		plan.Kept = append(plan.Kept, "each RayCluster's token, CA and NetworkPolicies. Its new pods still pull keelson's image")
	}
	return nil
}
