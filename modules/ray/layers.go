package ray

import (
	"cmp"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/ray/settings"
)

// layers are the administrator's choices for one namespace.
type layers struct {
	token, mTLS    bool
	policies       settings.RayPolicies
	dashboardPeers []peer
}

func layersIn(cfg *KubeRayConfiguration, namespace string) layers {
	l := layers{token: true, mTLS: cfg.MTLSEnabled, policies: settings.RayPoliciesStandard, dashboardPeers: cfg.DashboardPeers}
	for _, override := range cfg.Overrides {
		if slices.Contains(override.Namespaces, namespace) {
			l.token = ptr.Deref(override.TokenEnabled, l.token)
			l.mTLS = ptr.Deref(override.MTLSEnabled, l.mTLS)
			l.policies = cmp.Or(override.NetworkPolicies, l.policies)
			l.dashboardPeers = slices.Concat(l.dashboardPeers, override.DashboardPeers)
		}
	}
	return l
}

func selects(cfg *KubeRayConfiguration, namespace string) bool {
	return len(cfg.Namespaces) == 0 || slices.Contains(cfg.Namespaces, namespace)
}

func enforces(cfg *KubeRayConfiguration, namespace string) bool {
	return selects(cfg, namespace) && !slices.Contains(cfg.WarnNamespaces, namespace)
}

func wantsOAuth(cfg *KubeRayConfiguration) bool {
	return cfg.RayDashboardOAuthEnabled && cfg.IngressDomain != ""
}
