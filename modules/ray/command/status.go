package command

import (
	"context"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// Status is the module's part of "keelson status". It names the clusters that lack protection.
func Status(ctx context.Context, c module.Cluster, cfg settings.Config, findings *module.Findings) error {
	inspection := inspection{client: c, cfg: &cfg, findings: findings}
	if err := inspection.run(ctx); err != nil {
		return err
	}
	for i := range inspection.clusters {
		cluster := &inspection.clusters[i]
		reason, unprotected := profile.Unprotected(cluster, &cfg)
		if !unprotected {
			continue
		}
		if cfg.Enforces(cluster.Namespace) {
			findings.Alertf("%s is unprotected: %s", module.NameOf(cluster), reason)
		} else {
			findings.Notef("%s is unprotected, in a namespace where keelson only warns", module.NameOf(cluster))
		}
	}
	return nil
}

// Preflight is the module's part of "keelson preflight". It says what would happen to each cluster that keelson did
// not admit, if that cluster were created again.
func Preflight(ctx context.Context, c module.Cluster, cfg settings.Config, findings *module.Findings) error {
	inspection := inspection{client: c, cfg: &cfg, findings: findings}
	if err := inspection.run(ctx); err != nil {
		return err
	}
	for i := range inspection.clusters {
		cluster := &inspection.clusters[i]
		_, protected := profile.Stored(cluster)
		if !protected && !profile.ManagedByMultiKueue(cluster) && cfg.Enforces(cluster.Namespace) {
			inspection.reportIfCreatedAgain(cluster)
		}
	}
	return nil
}

func (in *inspection) reportIfCreatedAgain(cluster *rayv1.RayCluster) {
	name := module.NameOf(cluster)
	prof := profile.Decide(cluster, in.cfg, profile.Capabilities{CRD: in.crd})
	errs := profile.ValidateCreate(cluster, prof, in.cfg)
	switch {
	case len(errs) > 0:
		in.findings.Alertf("%s runs on, but would be refused if created again: %v", name, errs.ToAggregate())
	case prof.Auth == profile.AuthNone:
		in.findings.Notef("%s runs on. If created again it gets no token, and NetworkPolicies close its dashboard", name)
	case !utils.IsAuthEnabled(&cluster.Spec):
		in.findings.Notef("%s runs on. If created again, its clients will need a token", name)
	case prof.TLS == profile.TLSKeelson:
		in.findings.Notef("%s runs on. If created again, ray.init will need a client certificate", name)
	}
}
