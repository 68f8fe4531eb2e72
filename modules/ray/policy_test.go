package ray

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-io/keelson/config"
)

type visitor struct {
	namespace string
	labels    labels.Set
}

// reaches evaluates a policy of namespace "ns" as a network plugin does.
func reaches(policy *networkingv1.NetworkPolicy, v visitor, port int32) bool {
	selects := func(selector *metav1.LabelSelector, set labels.Set) bool {
		return must(metav1.LabelSelectorAsSelector(selector)).Matches(set)
	}
	return slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
		from := len(rule.From) == 0 || slices.ContainsFunc(rule.From, func(p peer) bool {
			namespace := p.NamespaceSelector == nil && v.namespace == "ns" || selects(p.NamespaceSelector, labels.Set{corev1.LabelMetadataName: v.namespace})
			return namespace && (p.PodSelector == nil || selects(p.PodSelector, v.labels))
		})
		return from && (len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool { return p.Port.IntVal == port }))
	})
}

func TestWhoCanReachWhichPort(t *testing.T) {
	operator, job := labels.Set{"app.kubernetes.io/component": "kuberay-operator"}, func(name string) labels.Set {
		return labels.Set{"ray.io/originated-from-crd": "RayJob", "ray.io/originated-from-cr-name": name}
	}
	visitors := map[string]visitor{
		"member": {"ns", labels.Set{"ray.io/cluster": "demo"}}, "neighbour": {"ns", nil}, "submitter": {"ns", job("mine")}, "other job": {"ns", job("other")},
		"operator": {"ray-system", operator}, "prometheus": {"monitoring", nil},
		"router": {"ingress-nginx", nil}, "mesh": {"mesh", nil}, "keelson": {"keelson-system", labels.Set{"app.kubernetes.io/name": "keelson"}},
		"impostor": {"elsewhere", labels.Merge(operator, labels.Set{"ray.io/cluster": "demo"})},
	}
	check := func(cfg KubeRayConfiguration, edit string, want map[string]string) {
		stored, _ := admit(t, cfg, manifest(edit), nil)
		cluster, got := decode(stored), map[string]string{}
		prof, _ := storedProfile(cluster)
		for name := range want {
			for _, policy := range policies(cluster, prof, &cfg, "keelson-system", false) {
				got[name] += fmt.Sprint(slices.DeleteFunc([]int32{6379, 8000, 8080, 8265, 8443, 9265, 10001, 52365}, func(port int32) bool {
					return !reaches(policy, visitors[name], port)
				}))
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: ports of the head and of workers (-want +got):\n%s", edit, diff)
		}
	}
	const all = "[6379 8000 8080 8265 8443 9265 10001 52365]"
	for edit, want := range map[string]map[string]string{
		"{}": {"member": all + all, "neighbour": "[8265 10001][]", "operator": "[8265][]", "prometheus": "[8080][8080]", "impostor": "[][]", "router": "[][]"},
		"spec: {headGroupSpec: {enableIngress: true}}": {"router": "[][]", "keelson": "[8265][]"},
		"{metadata: {labels: {ray.io/originated-from-crd: RayJob, ray.io/originated-from-cr-name: mine}}, spec: {rayVersion: 2.39.0}}": {
			"neighbour": "[10001][]", "submitter": "[8265 10001][]", "other job": "[10001][]",
		},
		"spec: {headGroupSpec: {rayStartParams: {dashboard-port: '9265'}}}":                 {"neighbour": "[9265 10001][]", "operator": "[9265][]"},
		"metadata: {labels: {ray.io/originated-from-crd: RayService}}":                      {"impostor": "[8000][8000]", "operator": "[8000 8265][8000]"},
		headContainers("[{name: ray, ports: [{name: serve-sneaky, containerPort: 8265}]}]"): {"impostor": "[][]"},
	} {
		check(defaults(), edit, want)
	}
	check(publishing(), "{}", map[string]string{"router": "[8265 10001][]", "impostor": "[][]"})
	check(publishing(), "spec: {rayVersion: 2.39.0}", map[string]string{"router": "[10001][]"})
	check(onOpenShift(), "{}", map[string]string{"router": "[8443 10001][]", "neighbour": "[10001][]", "operator": "[8265][]"})
	narrowed := defaults()
	narrowed.ServePeers = []peer{{PodSelector: &metav1.LabelSelector{}}}
	narrowed.ExtraRules = []config.RayRule{{From: inNamespaces([]string{"mesh"}, nil), Ports: []int32{9265}}}
	check(narrowed, "metadata: {labels: {ray.io/originated-from-crd: RayService}}", map[string]string{"impostor": "[][]", "operator": "[8000 8265][8000]", "mesh": "[9265][9265]"})
}
