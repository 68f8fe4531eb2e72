package ray

import (
	"cmp"
	"slices"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// tokenPathEnv names a file that holds the token.
const tokenPathEnv = "RAY_AUTH_TOKEN_PATH"

// hasToken looks at the spec too, since a downgrade of the CRD drops authOptions.
func hasToken(cluster *rayv1.RayCluster, p profile) bool {
	return p.Auth == authToken && utils.IsAuthEnabled(&cluster.Spec)
}

// demandsAToken is also true of a token that the cluster's author has set up without KubeRay.
func demandsAToken(cluster *rayv1.RayCluster, p profile) bool {
	return hasToken(cluster, p) || p.Auth == authUser
}

// ownToken returns the variable by which the author gives Ray a token, or has it ask Kubernetes. Ray obeys it before authOptions.
func ownToken(cluster *rayv1.RayCluster) (corev1.EnvVar, bool) {
	for g := range groups(cluster) {
		if len(g.pod.Containers) == 0 {
			continue
		}
		for _, name := range []string{utils.RAY_ENABLE_K8S_TOKEN_AUTH_ENV_VAR, utils.RAY_AUTH_TOKEN_ENV_VAR, tokenPathEnv} {
			variable, found := utils.EnvVarByName(name, g.ray().Env)
			switchedOff := name == utils.RAY_ENABLE_K8S_TOKEN_AUTH_ENV_VAR && !slices.Contains([]string{"1", "true"}, strings.ToLower(variable.Value))
			if found && !switchedOff {
				return variable, true
			}
		}
	}
	return corev1.EnvVar{}, false
}

// ownTokenSecret names the author's Secret if it has the key that KubeRay reads, and is otherwise empty.
func ownTokenSecret(cluster *rayv1.RayCluster) string {
	variable, _ := ownToken(cluster)
	if variable.Name != utils.RAY_AUTH_TOKEN_ENV_VAR || variable.ValueFrom == nil {
		return ""
	}
	if ref := variable.ValueFrom.SecretKeyRef; ref != nil && ref.Key == utils.RAY_AUTH_TOKEN_SECRET_KEY {
		return ref.Name
	}
	return ""
}

func namedTokenSecret(cluster *rayv1.RayCluster) string {
	return ptr.Deref(ptr.Deref(cluster.Spec.AuthOptions, rayv1.AuthOptions{}).SecretName, "")
}

func tokenSecretName(cluster *rayv1.RayCluster) string {
	return cmp.Or(namedTokenSecret(cluster), utils.CheckName(cluster.Name))
}

// kubeRayCanShare reports whether KubeRay can be told of the author's token, so that its autoscaler, submitter and operator use the same.
func kubeRayCanShare(cluster *rayv1.RayCluster, crd crdFields) bool {
	secret := ownTokenSecret(cluster)
	return secret != "" && (secret == tokenSecretName(cluster) || crd.secretName && namedTokenSecret(cluster) == "")
}

// hasTwoTokens is true where Ray and KubeRay would each go by a different one.
func hasTwoTokens(cluster *rayv1.RayCluster) bool {
	_, own := ownToken(cluster)
	kubeRays := utils.IsAuthEnabled(&cluster.Spec) && !utils.IsK8sAuthEnabled(cluster.Spec.AuthOptions)
	return own && kubeRays && ownTokenSecret(cluster) != tokenSecretName(cluster)
}

// tokenFields are what keelson sets for token auth, by their paths below spec. On an update, old is the stored cluster.
func tokenFields(cluster, old *rayv1.RayCluster, prof profile) map[string]string {
	fields := map[string]string{}
	if !utils.IsAuthEnabled(&cluster.Spec) {
		fields[modeField] = string(rayv1.AuthModeToken)
	}
	// KubeRay refuses authOptions without it.
	if cluster.Spec.RayVersion == "" {
		fields[versionField] = imageVersion(cluster)
		if old != nil {
			fields[versionField] = cmp.Or(fields[versionField], old.Spec.RayVersion)
		}
	}
	// The name that keelson wrote follows the author's variable.
	secret, named := ownTokenSecret(cluster), namedTokenSecret(cluster)
	oursToSet := named == "" || old != nil && named == ownTokenSecret(old)
	if slices.Contains(prof.Added, secretField) && oursToSet && secret != "" && secret != named {
		fields[secretField] = secret
	}
	return fields
}

const (
	modeField    = "authOptions/mode"
	secretField  = "authOptions/secretName"
	versionField = "rayVersion"
)

func (p *patch) token(cluster, old *rayv1.RayCluster, prof profile) {
	fields := tokenFields(cluster, old, prof)
	if cluster.Spec.AuthOptions == nil {
		set(p, "/spec/authOptions", rayv1.AuthOptions{})
	}
	for _, name := range []string{modeField, secretField, versionField} {
		if value, missing := fields[name]; missing {
			set(p, "/spec/"+pointer(name), value)
		}
	}
	if utils.IsAuthEnabled(&cluster.Spec) {
		return
	}
	// KubeRay built a RayJob's sidecar submitter before the cluster had a token.
	for i, container := range cluster.Spec.HeadGroupSpec.Template.Spec.Containers {
		if i > 0 && container.Name == utils.SubmitterContainerName {
			p.env(pointer("/spec/headGroupSpec/template/spec/containers").index(i), container.Env,
				corev1.EnvVar{Name: utils.RAY_AUTH_MODE_ENV_VAR, Value: string(rayv1.AuthModeToken)},
				corev1.EnvVar{Name: utils.RAY_AUTH_TOKEN_ENV_VAR, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
					LocalObjectReference: corev1.LocalObjectReference{Name: cmp.Or(fields[secretField], tokenSecretName(cluster))},
					Key:                  utils.RAY_AUTH_TOKEN_SECRET_KEY,
				}}})
		}
	}
}
