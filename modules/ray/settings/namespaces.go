package settings

import (
	"cmp"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"
)

// Layers are the layers of protection that the administrator has chosen for one namespace.
type Layers struct {
	Token          bool
	MTLS           bool
	Policies       Policies
	DashboardPeers []networkingv1.NetworkPolicyPeer
}

// LayersIn applies the overrides that name a namespace.
func (c *Config) LayersIn(namespace string) Layers {
	layers := Layers{Token: true, MTLS: c.MTLSEnabled, Policies: PoliciesStandard, DashboardPeers: c.DashboardPeers}
	for _, override := range c.Overrides {
		if !slices.Contains(override.Namespaces, namespace) {
			continue
		}
		layers.Token = ptr.Deref(override.TokenEnabled, layers.Token)
		layers.MTLS = ptr.Deref(override.MTLSEnabled, layers.MTLS)
		layers.Policies = cmp.Or(override.NetworkPolicies, layers.Policies)
		layers.DashboardPeers = slices.Concat(layers.DashboardPeers, override.DashboardPeers)
	}
	return layers
}

// Selects reports whether the module covers a namespace, be it to enforce or only to warn.
func (c *Config) Selects(namespace string) bool {
	return len(c.Namespaces) == 0 || slices.Contains(c.Namespaces, namespace)
}

// Enforces reports whether new clusters in a namespace are protected.
func (c *Config) Enforces(namespace string) bool {
	return c.Selects(namespace) && !slices.Contains(c.WarnNamespaces, namespace)
}
