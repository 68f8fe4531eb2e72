package ray

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// advice is what the author of a cluster should know.
func advice(ctx context.Context, cluster *rayv1.RayCluster, prof profile, cfg *KubeRayConfiguration, around surroundings, oauth bool) (warnings []string) {
	warnIf := func(condition bool, text string) {
		if condition {
			warnings = append(warnings, text)
		}
	}
	if why := whyNoToken(ctx, cluster, prof, cfg, around); why != "" {
		warnings = append(warnings, "no token auth, as "+why+"; only NetworkPolicies close the dashboard")
	}
	token := demandsAToken(cluster, prof)
	warnIf(token && rayBefore(cluster, "2.54.0"), "before Ray 2.54 the node agent may ignore the token; only NetworkPolicies close its port")
	warnIf(token && rayBefore(cluster, "2.54.0"), `with token auth, "ray logs" gets a 401 on Ray 2.52; move to Ray 2.58`)
	warnIf(prof.TLS != tlsNone && rayAtLeast(cluster, "2.52.0") && rayBefore(cluster, "2.54.0"),
		"with TLS, Ray 2.52 exports only a third of its metrics; move to Ray 2.58")
	warnIf(prof.Auth == authUser, "KubeRay cannot be told of the cluster's own token, so its autoscaler, operator and submitters send none")
	warnIf(hasTwoTokens(cluster), fmt.Sprintf("Ray takes its token from env, but KubeRay's autoscaler and submitters send that of Secret %s; use only one", tokenSecretName(cluster)))
	if hasToken(cluster, prof) && !utils.IsK8sAuthEnabled(cluster.Spec.AuthOptions) && around.tokenBlocked(ctx, cluster) {
		warnings = append(warnings, fmt.Sprintf("Secret %s has no key %s, so the pods cannot start; add it, or name another in spec.authOptions.secretName",
			tokenSecretName(cluster), utils.RAY_AUTH_TOKEN_SECRET_KEY))
	}
	warnIf(oauth && !leavesAccountToProxy(cluster), "no OpenShift login, as its proxy cannot use the head's own serviceAccountName")
	for g := range groups(cluster) {
		warnIf(g.pod.HostNetwork, g.path.Child("hostNetwork").String()+" puts the pods beyond NetworkPolicies")
		warnIf(prof.TLS == tlsKeelson && g.advertisesUnknownName(),
			fmt.Sprintf("node-ip-address %q cannot be put in the certificate, so Ray will hang; only its first label may vary, before a fixed domain", g.params[nodeAddressParam]))
	}
	kind := cluster.Spec.HeadGroupSpec.ServiceType
	if service := cluster.Spec.HeadGroupSpec.HeadService; service != nil {
		kind = cmp.Or(service.Spec.Type, kind)
	}
	warnIf(kind == corev1.ServiceTypeNodePort || kind == corev1.ServiceTypeLoadBalancer,
		"NetworkPolicies block most of what comes through a head Service of type "+string(kind))
	return warnings
}

// whyNoToken is empty for a cluster that has auth, or that the administrator has exempted.
func whyNoToken(ctx context.Context, cluster *rayv1.RayCluster, prof profile, cfg *KubeRayConfiguration, around surroundings) string {
	if prof.Auth != authNone || utils.IsAuthEnabled(&cluster.Spec) || !layersIn(cfg, cluster.Namespace).token {
		return ""
	}
	if !rayAtLeast(cluster, "2.52.0") {
		return "neither spec.rayVersion nor the tag of an official image is 2.52.0 or later"
	}
	if crd, err := around.crdFields(ctx); err == nil && !crd.authOptions {
		return "KubeRay's CRD is too old to keep spec.authOptions"
	}
	return "that is decided when a cluster is created, whatever rayVersion it gets later. Create it again"
}

// advised is the advice that was last given for a cluster.
type advised struct {
	generation int64
	warnings   []string
}

// advise repeats admission's warnings as Events, since those for a RayJob's or RayService's cluster go to KubeRay's operator.
func (r *RayClusterReconciler) advise(cluster *rayv1.RayCluster, warningsOf func() []string) {
	cached, _ := r.advised.Get(cluster.UID)
	before, _ := cached.(advised)
	if before.generation == cluster.Generation {
		return
	}
	warnings := warningsOf()
	r.advised.Add(cluster.UID, advised{cluster.Generation, warnings})
	warnings = slices.DeleteFunc(slices.Clone(warnings), func(text string) bool { return slices.Contains(before.warnings, text) })
	for i, text := range warnings {
		// The recorder would fold Events that differ only in their text into one.
		action := fmt.Sprint("Advise", i+1)
		r.events.Eventf(cluster, nil, corev1.EventTypeWarning, "ProtectionWarning", action, "%.900s", text)
		if owner := metav1.GetControllerOf(cluster); owner != nil {
			ref := &corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: cluster.Namespace, Name: owner.Name, UID: owner.UID}
			r.events.Eventf(ref, cluster, corev1.EventTypeWarning, "ProtectionWarning", action, "RayCluster %s: %.900s", cluster.Name, text)
		}
	}
}
