package webhook

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/modules/platform/actionlog"
	"github.com/keelson-io/keelson/modules/ray/lookup"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// Pods handles the admission of Redis cleanup pods, and of the pods of clusters whose profile has InPods.
type Pods struct {
	Config  *settings.Config
	Lookups lookup.Interface
	Cache   client.Reader
	Live    client.Reader
	Actions actionlog.Log
}

// Mutate refuses a pod that needs injection if its cluster cannot be read, so that no such pod starts without TLS.
func (h *Pods) Mutate(ctx context.Context, req admission.Request) admission.Response {
	pod := &corev1.Pod{}
	if err := json.Unmarshal(req.Object.Raw, pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	pod.Namespace = req.Namespace
	// The action log needs a name, and the API server has not generated one yet.
	pod.Name = cmp.Or(pod.Name, pod.GenerateName)
	// Only the key counts, because a group's own labels can replace the value.
	_, needsInjection := pod.Labels[profile.InjectLabel]

	cluster, err := h.clusterOf(ctx, pod)
	if err != nil {
		if !needsInjection {
			return admission.Allowed("")
		}
		return admission.Errored(http.StatusInternalServerError,
			fmt.Errorf("read the RayCluster that label %s names: %w", utils.RayClusterLabelKey, err))
	}
	prof, protected := profile.Stored(cluster)
	if !protected || len(pod.Spec.Containers) == 0 {
		return admission.Allowed("")
	}
	p := profile.CleanupPodPatch(pod, prof)
	if !prof.InPods || !needsInjection {
		return patched(h.Actions, req, pod, p, "to let it start after the token of RayCluster "+cluster.Name+" is deleted")
	}

	needsProxy := prof.Auth == profile.AuthOAuth && profile.RoleOf(pod) == rayv1.HeadNode
	if needsProxy && h.Config.OAuthProxyImage == "" {
		return admission.Denied("the cluster is behind OpenShift's login, but keelson's modules.ray.oauthProxyImage is not set")
	}
	// A cluster must be able to scale while the module is degraded. Without the LimitRanges the pod is protected all
	// the same, and the API server still refuses it if keelson's containers do not fit them.
	limitRanges, _ := h.Lookups.LimitRanges(ctx, pod.Namespace)
	injector := profile.Injector{Cluster: cluster, Profile: prof, Config: h.Config, LimitRanges: limitRanges}
	p = append(p, injector.PodPatch(pod)...)
	return patched(h.Actions, req, pod, p, "to give it the protection of RayCluster "+cluster.Name)
}

// clusterOf reads the cluster that a pod's label names. It trusts the cache only if the cached cluster owns the
// pod, has InPods and has the pod's group. Otherwise the cache may be behind.
func (h *Pods) clusterOf(ctx context.Context, pod *corev1.Pod) (*rayv1.RayCluster, error) {
	key := client.ObjectKey{Namespace: pod.Namespace, Name: pod.Labels[utils.RayClusterLabelKey]}
	cacheCtx, cancel := context.WithTimeout(ctx, lookup.CacheTimeout)
	defer cancel()
	cached := &rayv1.RayCluster{}
	if err := h.Cache.Get(cacheCtx, key, cached); err == nil {
		prof, _ := profile.Stored(cached)
		_, hasGroup := profile.GroupOf(cached, pod)
		if metav1.IsControlledBy(pod, cached) && prof.InPods && hasGroup {
			return cached, nil
		}
	}
	live := &rayv1.RayCluster{}
	return live, h.Live.Get(ctx, key, live)
}
