package ray

import (
	"encoding/json"
	"iter"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"
)

// ProfileAnnotation records how a cluster is protected. It is decided once, when
// the cluster is created, so that no later setting changes a running cluster.
const ProfileAnnotation = "keelson.io/ray-profile"

type profile struct {
	Auth authKind `json:"auth"`
	TLS  tlsKind  `json:"tls"`
}

type (
	authKind string
	tlsKind  string
)

const (
	authToken authKind = "token"
	authNone  authKind = "none"

	tlsKeelson tlsKind = "keelson"
	tlsKubeRay tlsKind = "kuberay"
	tlsUser    tlsKind = "user"
	tlsNone    tlsKind = "none"
)

func (p profile) String() string {
	return `{"auth":"` + string(p.Auth) + `","tls":"` + string(p.TLS) + `"}`
}

// storedProfile is false for a cluster that predates keelson.
func storedProfile(cluster *rayv1.RayCluster) (p profile, ok bool) {
	err := json.Unmarshal([]byte(cluster.Annotations[ProfileAnnotation]), &p)
	return p, err == nil
}

// decideProfile also returns what the cluster's author should know.
func decideProfile(cluster *rayv1.RayCluster, cfg *KubeRayConfiguration) (p profile, warnings []string) {
	p = profile{Auth: authToken, TLS: chooseTLS(cluster, cfg)}
	if why := whyNoToken(cluster); why != "" {
		p.Auth = authNone
		return p, []string{"no token auth, as " + why + "; only NetworkPolicies close the dashboard"}
	}
	if !rayAtLeast(cluster, "2.54.0") {
		warnings = append(warnings, "before Ray 2.54 the node agent may ignore the token; only NetworkPolicies close its port")
	}
	return p, warnings
}

func whyNoToken(cluster *rayv1.RayCluster) string {
	if options := cluster.Spec.AuthOptions; options != nil && options.Mode == rayv1.AuthModeDisabled {
		return "spec.authOptions.mode is disabled"
	}
	if !rayAtLeast(cluster, "2.52.0") {
		return "spec.rayVersion is not 2.52.0 or later"
	}
	for g := range groups(cluster) {
		if setsOther(g.ray().Env, utils.RAY_AUTH_MODE_ENV_VAR, string(rayv1.AuthModeToken)) {
			return g.path.String() + " sets " + utils.RAY_AUTH_MODE_ENV_VAR
		}
	}
	return ""
}

func chooseTLS(cluster *rayv1.RayCluster, cfg *KubeRayConfiguration) tlsKind {
	if usesKubeRayTLS(cluster) {
		return tlsKubeRay
	}
	// A restored or copied cluster brings our variables along with our container.
	if _, ours := findIssuer(&cluster.Spec.HeadGroupSpec.Template.Spec); ours {
		return tlsKeelson
	}
	for g := range groups(cluster) {
		if utils.EnvVarExists(utils.RAY_USE_TLS, g.ray().Env) {
			return tlsUser
		}
	}
	if cfg.MTLSEnabled {
		return tlsKeelson
	}
	return tlsNone
}

func usesKubeRayTLS(cluster *rayv1.RayCluster) bool {
	return cluster.Spec.TLSOptions != nil && ptr.Deref(cluster.Spec.TLSOptions.Enabled, false)
}

func rayAtLeast(cluster *rayv1.RayCluster, least string) bool {
	have, err := version.ParseGeneric(cluster.Spec.RayVersion)
	return err == nil && have.AtLeast(version.MustParseGeneric(least))
}

func setsOther(env []corev1.EnvVar, name, value string) bool {
	return slices.ContainsFunc(env, func(e corev1.EnvVar) bool { return e.Name == name && e.Value != value })
}

// runsElsewhere is true when KubeRay makes no pods for the cluster here.
func runsElsewhere(cluster *rayv1.RayCluster) bool {
	return ptr.Deref(cluster.Spec.ManagedBy, "") == "kueue.x-k8s.io/multikueue"
}

// group is the head or one worker group.
type group struct {
	head   bool
	name   string
	pod    *corev1.PodSpec
	params map[string]string
	// path and pointer both locate pod: for errors, and for patches.
	path    *field.Path
	pointer pointer
}

// ray is the Ray container. checkShape has made sure that there is one.
func (g group) ray() *corev1.Container { return &g.pod.Containers[0] }

func groups(cluster *rayv1.RayCluster) iter.Seq[group] {
	return func(yield func(group) bool) {
		head := &cluster.Spec.HeadGroupSpec
		if !yield(group{
			head: true, pod: &head.Template.Spec, params: head.RayStartParams,
			path:    field.NewPath("spec", "headGroupSpec", "template", "spec"),
			pointer: "/spec/headGroupSpec/template/spec",
		}) {
			return
		}
		for i := range cluster.Spec.WorkerGroupSpecs {
			workers := &cluster.Spec.WorkerGroupSpecs[i]
			if !yield(group{
				name: workers.GroupName, pod: &workers.Template.Spec, params: workers.RayStartParams,
				path:    field.NewPath("spec", "workerGroupSpecs").Index(i).Child("template", "spec"),
				pointer: pointer("/spec/workerGroupSpecs").index(i) + "/template/spec",
			}) {
				return
			}
		}
	}
}
