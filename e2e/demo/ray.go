package demo

import (
	"context"
	"maps"
	"slices"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (t *tour) ray(ctx context.Context) {
	t.apply(ctx, "ray.yaml")
	var cluster rayv1.RayCluster
	if !t.read(ctx, "demo", &cluster) {
		return
	}
	t.say("  spec.authOptions.mode: %s", ptr.Deref(cluster.Spec.AuthOptions, rayv1.AuthOptions{}).Mode)
	head := cluster.Spec.HeadGroupSpec.Template.Spec
	for _, c := range head.InitContainers {
		t.say("  init container %s: %s", c.Name, strings.Join(c.Args[:min(3, len(c.Args))], " "))
	}
	for _, env := range head.Containers[0].Env {
		t.say("  env %s=%s", env.Name, env.Value)
	}

	var secrets corev1.SecretList
	var policies networkingv1.NetworkPolicyList
	owned := client.MatchingLabels{"ray.openshift.ai/cluster-name": cluster.Name}
	t.await(ctx, "the CA and the policies", func() bool {
		t.do(func() error { return t.List(ctx, &secrets, owned) })
		t.do(func() error { return t.List(ctx, &policies, owned) })
		return len(secrets.Items) == len(head.InitContainers) && len(policies.Items) == 2
	})
	for _, secret := range secrets.Items {
		t.say("  Secret %s: %s", secret.Name, strings.Join(slices.Sorted(maps.Keys(secret.Data)), ", "))
	}
	for _, policy := range policies.Items {
		t.say("  NetworkPolicy %s: %d ingress rules for %s", policy.Name, len(policy.Spec.Ingress), metav1.FormatLabelSelector(&policy.Spec.PodSelector))
	}
	t.say("The sandbox runs no KubeRay operator, so this cluster gets no pods.")
}
