// Package settings is the ray module's section of the configuration file.
package settings

import (
	"cmp"
	"os"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KubeRayConfiguration configures the protection of RayClusters.
type KubeRayConfiguration struct {
	// Namespaces is empty for all. In WarnNamespaces, admission only says what it would do.
	Namespaces       []string `json:"namespaces,omitempty"`
	WarnNamespaces   []string `json:"warnNamespaces,omitempty"`
	RequireToken     bool     `json:"requireToken"`
	MTLSEnabled      bool     `json:"mTLSEnabled"`
	InitImage        string   `json:"initImage"`
	ImagePullSecrets []string `json:"imagePullSecrets,omitempty"`
	ClusterDomain    string   `json:"clusterDomain"`
	// PodInjection is false to put TLS into every cluster's spec, even where a GitOps tool takes that for drift.
	PodInjection bool `json:"podInjection"`
	// Overrides apply in order, so a later one wins.
	Overrides []RayOverride `json:"overrides,omitempty"`

	// IngressDomain is what asks for clusters to be published.
	IngressDomain            string     `json:"ingressDomain,omitempty"`
	Ingress                  RayIngress `json:"ingress"`
	RayDashboardOAuthEnabled bool       `json:"rayDashboardOAuthEnabled"`
	OAuthProxyImage          string     `json:"oauthProxyImage,omitempty"`

	OperatorNamespaces   []string                         `json:"operatorNamespaces"`
	MonitoringNamespaces []string                         `json:"monitoringNamespaces"`
	IngressPeers         []networkingv1.NetworkPolicyPeer `json:"ingressPeers"`
	ServePeers           []networkingv1.NetworkPolicyPeer `json:"servePeers,omitempty"`
	ExtraRules           []RayRule                        `json:"extraRules,omitempty"`
	DashboardPeers       []networkingv1.NetworkPolicyPeer `json:"dashboardPeers,omitempty"`
}

// RayOverride switches the layers of protection in some namespaces. What it leaves out stays as it is.
type RayOverride struct {
	Namespaces      []string    `json:"namespaces"`
	TokenEnabled    *bool       `json:"tokenEnabled,omitempty"`
	MTLSEnabled     *bool       `json:"mTLSEnabled,omitempty"`
	NetworkPolicies RayPolicies `json:"networkPolicies,omitempty"`
	// DashboardPeers are added to those for all namespaces.
	DashboardPeers []networkingv1.NetworkPolicyPeer `json:"dashboardPeers,omitempty"`
}

// RayPolicies says how much a cluster's NetworkPolicies allow.
type RayPolicies string

const (
	// RayPoliciesStandard is minimal where another NetworkPolicy restricts the pods.
	RayPoliciesStandard RayPolicies = "standard"
	// RayPoliciesMinimal allows only what Ray needs, and what is configured.
	RayPoliciesMinimal RayPolicies = "minimal"
	// RayPoliciesNone makes no policy.
	RayPoliciesNone RayPolicies = "none"
)

// RayIngress shapes the Ingresses of published clusters.
type RayIngress struct {
	ClassName   string            `json:"className,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// A dashboard is published only with one of these two, as its token must not travel in the clear.
	TLSSecretName         string `json:"tlsSecretName,omitempty"`
	UseDefaultCertificate bool   `json:"useDefaultCertificate"`
}

// RayRule opens TCP ports of every Ray pod to more peers.
type RayRule struct {
	From  []networkingv1.NetworkPolicyPeer `json:"from"`
	Ports []int32                          `json:"ports"`
}

// Default is the section with nothing set.
func Default() KubeRayConfiguration {
	return KubeRayConfiguration{
		MTLSEnabled:              true,
		InitImage:                cmp.Or(os.Getenv("KEELSON_IMAGE"), "keelson:dev"),
		PodInjection:             true,
		ClusterDomain:            "cluster.local",
		OperatorNamespaces:       []string{"ray-system", "kuberay-system", "kuberay-operator"},
		MonitoringNamespaces:     []string{"monitoring", "openshift-monitoring", "prometheus-system"},
		RayDashboardOAuthEnabled: true,
		IngressPeers: []networkingv1.NetworkPolicyPeer{
			{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": "ingress-nginx"}}},
			{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"policy-group.network.openshift.io/ingress": ""}}},
		},
	}
}
