package command

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	podsecurity "k8s.io/pod-security-admission/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/settings"
	"github.com/keelson-io/keelson/modules/shuffle/validation"
)

// Preflight reports what installing the module would do to the cluster's services, and what stands in the way.
func Preflight(ctx context.Context, cluster module.Cluster, _ settings.Shuffle, findings *module.Findings) error {
	var services v1alpha1.RemoteShuffleServiceList
	if err := cluster.ListOptional(ctx, &services); err != nil {
		return err
	}
	findings.Notef("%d service(s) would be adopted, with no restart", len(services.Items))
	if err := reportCRD(ctx, cluster, findings); err != nil {
		return err
	}
	if err := reportPodSecurity(ctx, cluster, services.Items, findings); err != nil {
		return err
	}
	return reportOperator(ctx, cluster, findings)
}

func reportCRD(ctx context.Context, cluster module.Cluster, findings *module.Findings) error {
	definition := informers.CRDMetadata()
	err := cluster.Get(ctx, client.ObjectKey{Name: "remoteshuffleservices." + v1alpha1.GroupVersion().Group}, definition)
	switch {
	case apierrors.IsNotFound(err):
		findings.Notef("the RemoteShuffleService CRD would be installed")
	case err != nil:
		return err
	case definition.Annotations["helm.sh/resource-policy"] != "keep":
		findings.Alertf("the installed CRD is not keelson's, and Helm leaves it so; apply deploy/crds over it, and never delete it")
	}
	return nil
}

func reportPodSecurity(ctx context.Context, cluster module.Cluster, services []v1alpha1.RemoteShuffleService, findings *module.Findings) error {
	var namespaces corev1.NamespaceList
	if err := cluster.List(ctx, &namespaces); err != nil {
		return err
	}
	var restricted []string
	for _, namespace := range namespaces.Items {
		level := podsecurity.Level(namespace.Labels[podsecurity.EnforceLevelLabel])
		if level != "" && level != podsecurity.LevelPrivileged && namespace.Name != cluster.Config.Namespace {
			restricted = append(restricted, namespace.Name)
		}
	}
	if len(restricted) > 0 {
		findings.Notef("Pod Security forbids Uniffle's host network and host paths in %s", module.TruncatedList(restricted))
	}
	for i := range services {
		rss := &services[i]
		if slices.Contains(restricted, rss.Namespace) && needsHostAccess(rss) {
			findings.Alertf("%s needs host access, which Pod Security forbids in its namespace; its pods could not be replaced",
				module.NameOf(rss))
		}
	}
	return nil
}

func needsHostAccess(rss *v1alpha1.RemoteShuffleService) bool {
	for _, role := range validation.Roles(rss) {
		hasHostVolume := slices.ContainsFunc(role.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil })
		if role.OnHostNetwork() || len(role.HostPathMounts) > 0 || hasHostVolume {
			return true
		}
	}
	return false
}
