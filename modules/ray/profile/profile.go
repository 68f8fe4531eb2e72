// Package profile decides how a RayCluster is protected, validates the cluster against that decision, and builds
// the JSON patches that carry it out. It does no I/O.
package profile

import (
	"encoding/json"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/ray/settings"
)

// Annotation holds a cluster's Profile as JSON.
const Annotation = "keelson.io/ray-profile"

// Profile records how a cluster is protected. It is decided once, when the cluster is created, so that no later
// setting changes a running cluster.
type Profile struct {
	Auth Auth `json:"auth"`
	TLS  TLS  `json:"tls"`
	// Domain is the domain under which the cluster may be published. The head's certificate depends on it.
	Domain string `json:"domain,omitempty"`
	// InPods says that containers, volumes and variables are added to each pod as it is created, and not to the
	// cluster's pod templates.
	InPods bool `json:"inPods,omitempty"`
	// Added lists the fields for token auth that keelson set because the author had left them out.
	Added []string `json:"added,omitempty"`
}

// Auth says how a cluster authenticates its clients.
type Auth string

const (
	// AuthToken is a token that KubeRay manages through spec.authOptions.
	AuthToken Auth = "token"
	// AuthOAuth is OpenShift's login, through a proxy in the head pod.
	AuthOAuth Auth = "oauth"
	// AuthUser is a token that the author has set up in a way that spec.authOptions cannot express.
	AuthUser Auth = "user"
	// AuthNone leaves it to NetworkPolicies to close the dashboard.
	AuthNone Auth = "none"
)

// TLS says who issues a cluster's certificates.
type TLS string

const (
	// TLSKeelson means that keelson's init container signs each pod's certificate with the cluster's CA.
	TLSKeelson TLS = "keelson"
	// TLSKubeRay means that the cluster sets spec.tlsOptions.
	TLSKubeRay TLS = "kuberay"
	// TLSUser means that the author sets Ray's TLS variables.
	TLSUser TLS = "user"
	// TLSNone means that Ray's gRPC traffic is not encrypted.
	TLSNone TLS = "none"
)

// String returns the value of the Annotation.
func (p Profile) String() string {
	text, _ := json.Marshal(p) // Strings and booleans always encode.
	return string(text)
}

// Stored returns the profile in a cluster's annotation. A cluster that keelson did not admit has none.
func Stored(cluster *rayv1.RayCluster) (p Profile, found bool) {
	err := json.Unmarshal([]byte(cluster.Annotations[Annotation]), &p)
	return p, err == nil
}

// ManagedByMultiKueue reports whether the cluster's pods run in another Kubernetes cluster.
func ManagedByMultiKueue(cluster *rayv1.RayCluster) bool {
	return ptr.Deref(cluster.Spec.ManagedBy, "") == "kueue.x-k8s.io/multikueue"
}

// Unprotected reports whether a cluster lacks protection that the settings ask for, and why.
func Unprotected(cluster *rayv1.RayCluster, cfg *settings.Config) (reason string, unprotected bool) {
	if ManagedByMultiKueue(cluster) || !cfg.Selects(cluster.Namespace) {
		return "", false
	}
	prof, admitted := Stored(cluster)
	if !admitted {
		return "keelson did not admit it; create it again", true
	}
	authenticates := prof.Auth == AuthOAuth || RequiresToken(cluster, prof)
	if !authenticates && cfg.LayersIn(cluster.Namespace).Token {
		return "it has no token, so only NetworkPolicies close its dashboard", true
	}
	return "", false
}
