// Package settings is the ray module's section of the configuration file.
package settings

import (
	"cmp"
	"os"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ModuleName is the key of the section.
const ModuleName = "ray"

// Config configures the protection of RayClusters. config/example.yaml describes every key.
type Config struct {
	// Namespaces limits the module to these namespaces. If it is empty, the module covers all.
	Namespaces []string `json:"namespaces,omitempty"`
	// WarnNamespaces are those in which admission changes nothing, and only says what it would do.
	WarnNamespaces   []string `json:"warnNamespaces,omitempty"`
	RequireToken     bool     `json:"requireToken"`
	MTLSEnabled      bool     `json:"mTLSEnabled"`
	InitImage        string   `json:"initImage"`
	ImagePullSecrets []string `json:"imagePullSecrets,omitempty"`
	ClusterDomain    string   `json:"clusterDomain"`
	// PodInjection is false to put TLS into every cluster's spec, even where a GitOps tool takes that for drift.
	PodInjection bool `json:"podInjection"`
	// Overrides apply in order, so a later one wins.
	Overrides []Override `json:"overrides,omitempty"`

	// IngressDomain switches publishing on.
	IngressDomain            string  `json:"ingressDomain,omitempty"`
	Ingress                  Ingress `json:"ingress"`
	RayDashboardOAuthEnabled bool    `json:"rayDashboardOAuthEnabled"`
	OAuthProxyImage          string  `json:"oauthProxyImage,omitempty"`

	OperatorNamespaces   []string                         `json:"operatorNamespaces"`
	MonitoringNamespaces []string                         `json:"monitoringNamespaces"`
	IngressPeers         []networkingv1.NetworkPolicyPeer `json:"ingressPeers"`
	ServePeers           []networkingv1.NetworkPolicyPeer `json:"servePeers,omitempty"`
	ExtraRules           []Rule                           `json:"extraRules,omitempty"`
	DashboardPeers       []networkingv1.NetworkPolicyPeer `json:"dashboardPeers,omitempty"`
}

// Override switches the layers of protection in some namespaces. What it leaves out stays as it is.
type Override struct {
	Namespaces      []string `json:"namespaces"`
	TokenEnabled    *bool    `json:"tokenEnabled,omitempty"`
	MTLSEnabled     *bool    `json:"mTLSEnabled,omitempty"`
	NetworkPolicies Policies `json:"networkPolicies,omitempty"`
	// DashboardPeers are added to those for all namespaces.
	DashboardPeers []networkingv1.NetworkPolicyPeer `json:"dashboardPeers,omitempty"`
}

// Policies says how much a cluster's NetworkPolicies allow.
type Policies string

const (
	// PoliciesStandard allows what users expect, except that it is minimal where another policy restricts the pods.
	PoliciesStandard Policies = "standard"
	// PoliciesMinimal allows only what Ray needs, and what the administrator has configured.
	PoliciesMinimal Policies = "minimal"
	// PoliciesNone makes no policy.
	PoliciesNone Policies = "none"
)

// Ingress configures the Ingresses of published clusters.
type Ingress struct {
	ClassName   string            `json:"className,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// A dashboard is published only if one of these two is set, because its token must not travel unencrypted.
	TLSSecretName         string `json:"tlsSecretName,omitempty"`
	UseDefaultCertificate bool   `json:"useDefaultCertificate"`
}

// Rule opens TCP ports of every Ray pod to more peers.
type Rule struct {
	From  []networkingv1.NetworkPolicyPeer `json:"from"`
	Ports []int32                          `json:"ports"`
}

// Default returns the settings that apply where the file sets nothing.
func Default() Config {
	return Config{
		MTLSEnabled:              true,
		InitImage:                cmp.Or(os.Getenv("KEELSON_IMAGE"), "keelson:dev"),
		PodInjection:             true,
		ClusterDomain:            "cluster.local",
		OperatorNamespaces:       []string{"ray-system", "kuberay-system", "kuberay-operator"},
		MonitoringNamespaces:     []string{"monitoring", "openshift-monitoring", "prometheus-system"},
		RayDashboardOAuthEnabled: true,
		IngressPeers: []networkingv1.NetworkPolicyPeer{
			namespacesWithLabel(corev1.LabelMetadataName, "ingress-nginx"),
			namespacesWithLabel("policy-group.network.openshift.io/ingress", ""),
		},
	}
}

func namespacesWithLabel(key, value string) networkingv1.NetworkPolicyPeer {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
	return networkingv1.NetworkPolicyPeer{NamespaceSelector: selector}
}

// WantsOAuth reports whether dashboards go behind OpenShift's login, if the cluster is OpenShift.
func (c *Config) WantsOAuth() bool {
	return c.RayDashboardOAuthEnabled && c.IngressDomain != ""
}
