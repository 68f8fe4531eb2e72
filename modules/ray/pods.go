package ray

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// The containers that KubeRay adds to a pod, and that dial Ray.
const (
	autoscalerName = "autoscaler"
	waitForGCSName = "wait-gcs-ready"
)

// cachePatience leaves time for a live read while a cache is still filling.
const cachePatience = time.Second

// podAdmitter is the webhook for the pods of clusters whose profile has InPods, and for Redis cleanup pods.
type podAdmitter struct {
	cfg         *KubeRayConfiguration
	cache, live client.Reader
	around      surroundings
}

func (a podAdmitter) Handle(ctx context.Context, req admission.Request) admission.Response {
	pod := &corev1.Pod{}
	if err := json.Unmarshal(req.Object.Raw, pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	pod.Namespace = req.Namespace
	// A group's own labels can replace the value.
	_, labelled := pod.Labels[injectLabel]
	cluster, err := a.clusterOf(ctx, pod)
	if err != nil && labelled {
		return admission.Errored(http.StatusInternalServerError, fmt.Errorf("read the RayCluster that label %s names: %w", utils.RayClusterLabelKey, err))
	}
	prof, ours := storedProfile(cluster)
	if !ours || len(pod.Spec.Containers) == 0 {
		return admission.Allowed("")
	}
	var p patch
	if pod.Labels[utils.RayNodeTypeLabelKey] == string(rayv1.RedisCleanupNode) && prof.Auth == authToken {
		p.makeTokenOptional(pod)
	}
	if !prof.InPods || !labelled {
		return admission.Patched("", p...)
	}
	if prof.Auth == authOAuth && a.cfg.OAuthProxyImage == "" && pod.Labels[utils.RayNodeTypeLabelKey] == string(rayv1.HeadNode) {
		return admission.Denied("the cluster is behind OpenShift's login, but keelson's modules.ray.oauthProxyImage is not set")
	}
	limits, err := a.around.limitRanges(ctx, pod.Namespace)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.Patched("", append(p, injector{cluster: cluster, prof: prof, cfg: a.cfg, limits: limits}.pod(pod)...)...)
}

// clusterOf takes the cache's word only for the pod's own cluster, with the profile that the pod's label implies.
func (a podAdmitter) clusterOf(ctx context.Context, pod *corev1.Pod) (*rayv1.RayCluster, error) {
	key, cluster := client.ObjectKey{Namespace: pod.Namespace, Name: pod.Labels[utils.RayClusterLabelKey]}, &rayv1.RayCluster{}
	brief, cancel := context.WithTimeout(ctx, cachePatience)
	defer cancel()
	if a.cache.Get(brief, key, cluster) == nil && metav1.IsControlledBy(pod, cluster) {
		prof, _ := storedProfile(cluster)
		if _, known := groupOf(cluster, pod); prof.InPods && known {
			return cluster, nil
		}
	}
	cluster = &rayv1.RayCluster{}
	return cluster, a.live.Get(ctx, key, cluster)
}

// groupOf finds the group whose template a pod was made from. That of a Redis cleanup pod is the head's.
func groupOf(cluster *rayv1.RayCluster, pod *corev1.Pod) (group, bool) {
	if pod.Labels[utils.RayNodeTypeLabelKey] == string(rayv1.WorkerNode) {
		return group{name: pod.Labels[utils.RayNodeGroupLabelKey]}.in(cluster)
	}
	return group{head: true}.in(cluster)
}

// pod returns the patch that gives a pod what it would have got from a template with our additions.
func (in injector) pod(pod *corev1.Pod) patch {
	g, _ := groupOf(in.cluster, pod)
	// Another webhook, such as a service mesh's, may have put its own container first.
	ray := 0
	if g.pod != nil && len(g.pod.Containers) > 0 {
		ray = max(0, slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == g.ray().Name }))
	}
	g.pod, g.pointer = &pod.Spec, "/spec"
	g.head = pod.Labels[utils.RayNodeTypeLabelKey] == string(rayv1.HeadNode)

	var p patch
	// These come first, as adding our init container moves the others.
	for at, containers := range map[pointer][]corev1.Container{"/spec/containers": pod.Spec.Containers, "/spec/initContainers": pod.Spec.InitContainers} {
		for i, c := range containers {
			isRay := at == "/spec/containers" && i == ray
			if in.prof.TLS == tlsKeelson && !isRay && (c.Name == autoscalerName || c.Name == waitForGCSName) {
				p.useTLS(at.index(i), c.Env, c.VolumeMounts)
			}
		}
	}
	in.inject(&p, g, ray)
	return p
}

// makeTokenOptional lets a Redis cleanup pod start after a foreground deletion has removed the token's Secret. It talks only to Redis.
func (p *patch) makeTokenOptional(pod *corev1.Pod) {
	for i, container := range pod.Spec.Containers {
		for j, variable := range container.Env {
			if variable.Name == utils.RAY_AUTH_TOKEN_ENV_VAR && variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil {
				set(p, (pointer("/spec/containers").index(i)+"/env").index(j)+"/valueFrom/secretKeyRef/optional", true)
			}
		}
	}
}
