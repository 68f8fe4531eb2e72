package profile

import (
	"cmp"
	"slices"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// TokenPathEnv is Ray's variable for a file that holds the token.
const TokenPathEnv = "RAY_AUTH_TOKEN_PATH"

// These are the fields that keelson may set for token auth, as paths below spec. Profile.Added stores them.
const (
	modeField    = "authOptions/mode"
	secretField  = "authOptions/secretName"
	versionField = "rayVersion"
)

// hasKubeRayToken checks the spec as well as the profile, because a downgrade of the CRD drops spec.authOptions.
func hasKubeRayToken(cluster *rayv1.RayCluster, prof Profile) bool {
	return prof.Auth == AuthToken && utils.IsAuthEnabled(&cluster.Spec)
}

// RequiresToken reports whether clients need a token, be it KubeRay's or the author's own.
func RequiresToken(cluster *rayv1.RayCluster, prof Profile) bool {
	return hasKubeRayToken(cluster, prof) || prof.Auth == AuthUser
}

// NeedsTokenSecret reports whether the cluster's pods read their token from the Secret that TokenSecretName names.
func NeedsTokenSecret(cluster *rayv1.RayCluster, prof Profile) bool {
	return hasKubeRayToken(cluster, prof) && !usesKubernetesAuth(cluster)
}

func usesKubernetesAuth(cluster *rayv1.RayCluster) bool {
	return utils.IsK8sAuthEnabled(cluster.Spec.AuthOptions)
}

// EveryGroupSetsTokenMode reports whether each Ray container sets RAY_AUTH_MODE=token itself.
func EveryGroupSetsTokenMode(cluster *rayv1.RayCluster) bool {
	for g := range Groups(cluster) {
		if len(g.Pod.Containers) == 0 || !setsTokenMode(g.rayContainer().Env) {
			return false
		}
	}
	return true
}

func setsTokenMode(env []corev1.EnvVar) bool {
	return utils.EnvVarExists(utils.RAY_AUTH_MODE_ENV_VAR, env) && !setsOtherAuthMode(env)
}

func setsOtherAuthMode(env []corev1.EnvVar) bool {
	return slices.ContainsFunc(env, func(e corev1.EnvVar) bool {
		return e.Name == utils.RAY_AUTH_MODE_ENV_VAR && e.Value != string(rayv1.AuthModeToken)
	})
}

// OwnToken finds the variable with which the author gives Ray a token, or makes Ray ask Kubernetes to check tokens.
// Ray prefers that variable to spec.authOptions.
func OwnToken(cluster *rayv1.RayCluster) (corev1.EnvVar, bool) {
	for g := range Groups(cluster) {
		if len(g.Pod.Containers) == 0 {
			continue
		}
		env := g.rayContainer().Env
		kubernetesAuth, _ := utils.EnvVarByName(utils.RAY_ENABLE_K8S_TOKEN_AUTH_ENV_VAR, env)
		if value := strings.ToLower(kubernetesAuth.Value); value == "1" || value == "true" {
			return kubernetesAuth, true
		}
		for _, name := range []string{utils.RAY_AUTH_TOKEN_ENV_VAR, TokenPathEnv} {
			if variable, found := utils.EnvVarByName(name, env); found {
				return variable, true
			}
		}
	}
	return corev1.EnvVar{}, false
}

// ownTokenSecret names the Secret with the author's token. It returns "" unless the token is under the one key that
// KubeRay reads.
func ownTokenSecret(cluster *rayv1.RayCluster) string {
	variable, _ := OwnToken(cluster)
	if variable.Name != utils.RAY_AUTH_TOKEN_ENV_VAR || variable.ValueFrom == nil {
		return ""
	}
	if ref := variable.ValueFrom.SecretKeyRef; ref != nil && ref.Key == utils.RAY_AUTH_TOKEN_SECRET_KEY {
		return ref.Name
	}
	return ""
}

// namedTokenSecret returns spec.authOptions.secretName.
func namedTokenSecret(cluster *rayv1.RayCluster) string {
	if cluster.Spec.AuthOptions == nil {
		return ""
	}
	return ptr.Deref(cluster.Spec.AuthOptions.SecretName, "")
}

// TokenSecretName names the Secret from which KubeRay reads the cluster's token.
func TokenSecretName(cluster *rayv1.RayCluster) string {
	return cmp.Or(namedTokenSecret(cluster), utils.CheckName(cluster.Name))
}

// kubeRayCanUseOwnToken reports whether KubeRay's autoscaler, submitters and operator can be made to send the
// author's token.
func kubeRayCanUseOwnToken(cluster *rayv1.RayCluster, crd CRDFields) bool {
	secret := ownTokenSecret(cluster)
	if secret == "" {
		return false
	}
	return secret == TokenSecretName(cluster) || (crd.SecretName && namedTokenSecret(cluster) == "")
}

// hasTwoTokens reports whether Ray and KubeRay would use different tokens.
func hasTwoTokens(cluster *rayv1.RayCluster) bool {
	_, hasOwnToken := OwnToken(cluster)
	kubeRayHasToken := utils.IsAuthEnabled(&cluster.Spec) && !usesKubernetesAuth(cluster)
	return hasOwnToken && kubeRayHasToken && ownTokenSecret(cluster) != TokenSecretName(cluster)
}

// addToken sets the fields that token auth needs and that the cluster lacks.
func (in Injector) addToken(p *Patch) {
	spec := &in.Cluster.Spec
	alreadyEnabled := utils.IsAuthEnabled(spec)
	if spec.AuthOptions == nil {
		p.set("/spec/authOptions", rayv1.AuthOptions{})
	}
	if !alreadyEnabled {
		p.set("/spec/"+modeField, string(rayv1.AuthModeToken))
	}
	secret := TokenSecretName(in.Cluster)
	if in.mustNameOwnSecret() {
		secret = ownTokenSecret(in.Cluster)
		p.set("/spec/"+secretField, secret)
	}
	// KubeRay refuses authOptions without a rayVersion.
	if spec.RayVersion == "" {
		version := imageVersion(in.Cluster)
		if version == "" && in.Old != nil {
			version = in.Old.Spec.RayVersion
		}
		p.set("/spec/"+versionField, version)
	}
	if !alreadyEnabled {
		p.addTokenToSubmitter(Head(in.Cluster), secret)
	}
}

// mustNameOwnSecret reports whether spec.authOptions.secretName must be set to the author's Secret. A name that
// keelson wrote follows the author's variable when that changes.
func (in Injector) mustNameOwnSecret() bool {
	own := ownTokenSecret(in.Cluster)
	named := namedTokenSecret(in.Cluster)
	if !slices.Contains(in.Profile.Added, secretField) || own == "" || own == named {
		return false
	}
	return named == "" || (in.Old != nil && named == ownTokenSecret(in.Old))
}

// addTokenToSubmitter corrects a RayJob's sidecar submitter, which KubeRay built before the cluster had a token.
func (p *Patch) addTokenToSubmitter(head Group, secret string) {
	for i, container := range head.Pod.Containers {
		if i == 0 || container.Name != utils.SubmitterContainerName {
			continue
		}
		p.upsertEnv((head.pointer + "/containers").index(i), container.Env,
			corev1.EnvVar{Name: utils.RAY_AUTH_MODE_ENV_VAR, Value: string(rayv1.AuthModeToken)},
			envFromSecret(utils.RAY_AUTH_TOKEN_ENV_VAR, secret, utils.RAY_AUTH_TOKEN_SECRET_KEY),
		)
	}
}

func envFromSecret(name, secret, key string) corev1.EnvVar {
	selector := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key}
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: selector}}
}
