package ray

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/ray/settings"
)

type visitor struct {
	namespace string
	labels    labels.Set
}

// reaches evaluates a policy of namespace "ns" as a network plugin does. It shares no code with reach.go.
func reaches(policy *networkingv1.NetworkPolicy, v visitor, port int32) bool {
	selects := func(selector *metav1.LabelSelector, set labels.Set) bool {
		return must(metav1.LabelSelectorAsSelector(selector)).Matches(set)
	}
	return slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
		from := len(rule.From) == 0 || slices.ContainsFunc(rule.From, func(p peer) bool {
			if p.IPBlock != nil {
				return p.IPBlock.CIDR == v.labels["address"]+"/32"
			}
			namespace := p.NamespaceSelector == nil && v.namespace == "ns" || selects(p.NamespaceSelector, labels.Set{corev1.LabelMetadataName: v.namespace})
			return namespace && (p.PodSelector == nil || selects(p.PodSelector, v.labels))
		})
		return from && (len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool {
			return p.Port.IntVal == port || p.EndPort != nil && p.Port.IntVal < port && port <= *p.EndPort
		}))
	})
}

func visitors() map[string]visitor {
	operator := labels.Set{"app.kubernetes.io/component": "kuberay-operator"}
	job := func(name string) labels.Set {
		return labels.Set{"ray.io/originated-from-crd": "RayJob", "ray.io/originated-from-cr-name": name, "batch.kubernetes.io/job-name": name}
	}
	return map[string]visitor{
		"member": {"ns", labels.Set{"ray.io/cluster": "demo"}}, "neighbour": {"ns", nil}, "gateway": {"ns", labels.Set{"app": "gateway"}},
		"submitter": {"ns", job("mine")}, "other job": {"ns", job("other")}, "old submitter": {"ns", labels.Set{"batch.kubernetes.io/job-name": "mine"}},
		"operator": {"ray-system", operator}, "found operator": {"default", operator}, "prometheus": {"monitoring", nil}, "KubeRay's prometheus": {"prometheus-system", nil},
		"router": {"ingress-nginx", nil}, "mesh": {"mesh", nil}, "keelson": {"keelson-system", labels.Set{"app.kubernetes.io/name": "keelson"}},
		"impostor": {"elsewhere", labels.Merge(operator, labels.Set{"ray.io/cluster": "demo"})}, "host": {"", labels.Set{"address": "192.0.2.7"}},
	}
}

func rayPorts() []int32 { return []int32{6379, 8000, 8080, 8265, 8443, 9265, 10001, 52365} }

const (
	ofRayJob     = "metadata: {labels: {ray.io/originated-from-crd: RayJob, ray.io/originated-from-cr-name: mine}}"
	ofRayService = "metadata: {labels: {ray.io/originated-from-crd: RayService}}"
)

func TestWhoCanReachWhichPort(t *testing.T) {
	in := policyInput{keelson: "keelson-system", operators: []string{"default"}}
	check := func(cfg KubeRayConfiguration, edit string, want map[string]string) {
		t.Helper()
		stored, _ := admit(t, cfg, manifest(edit), nil)
		cluster, got := decode(stored), map[string]string{}
		prof, _ := storedProfile(cluster)
		for name := range want {
			for _, policy := range policies(cluster, prof, &cfg, in) {
				got[name] += fmt.Sprint(slices.DeleteFunc(rayPorts(), func(port int32) bool { return !reaches(policy, visitors()[name], port) }))
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: ports of the head and of workers (-want +got):\n%s", edit, diff)
		}
	}
	const all = "[6379 8000 8080 8265 8443 9265 10001 52365]"
	behindProxy := func(port string) string {
		return "spec: {headGroupSpec: {rayStartParams: {dashboard-port: '8443'}, template: {spec: {containers: " +
			"[{name: ray, ports: [{containerPort: 6379}]}, {name: proxy, ports: [" + port + "]}]}}}}"
	}
	for edit, want := range map[string]map[string]string{
		"{}": {
			"member": all + all, "neighbour": "[8000 8265 10001][8000]", "operator": "[8265][]", "found operator": "[8265][]",
			"prometheus": "[8080][8080]", "KubeRay's prometheus": "[8080][8080]", "impostor": "[][]", "router": "[][]",
		},
		"spec: {headGroupSpec: {enableIngress: true}}": {"router": "[][]", "keelson": "[8265][]"},
		"{" + ofRayJob + ", spec: {rayVersion: 2.39.0}}": {
			"neighbour": "[8000 10001][8000]", "submitter": "[8000 8265 10001][8000]", "old submitter": "[8000 8265 10001][8000]", "other job": "[8000 10001][8000]",
		},
		"spec: {headGroupSpec: {rayStartParams: {dashboard-port: '9265'}}}": {"neighbour": "[8000 9265 10001][8000]", "operator": "[9265][]"},
		ofRayService: {"impostor": "[8000][8000]", "operator": "[8000 8265][8000]"},
		headContainers("[{name: ray, ports: [{name: serve-sneaky, containerPort: 8265}]}]"): {"impostor": "[][]"},
		behindProxy("{containerPort: 8265}"):                                                {"neighbour": "[8265 10001][]", "operator": "[8265][]"},
		behindProxy("{name: dashboard, containerPort: 9265}"):                               {"operator": "[9265][]"},
		behindProxy("{name: dashboard, containerPort: 6379}"):                               {"operator": "[8443][]"},
	} {
		check(defaults(), edit, want)
	}
	check(defaults(), headContainers("[{name: ray}, {name: grafana, ports: [{name: dashboard, containerPort: 9265}]}]"), map[string]string{"operator": "[8265][]"})
	check(defaults(), "spec: {headGroupSpec: {rayStartParams: {dashboard-port: '8443'}, template: {spec: {initContainers: "+
		"[{name: proxy, restartPolicy: Always, ports: [{containerPort: 8265}]}]}}}}", map[string]string{"operator": "[8265][]"})
	check(publishing(), "{}", map[string]string{"router": "[8265 10001][]", "impostor": "[][]"})
	check(publishing(), "spec: {rayVersion: 2.39.0}", map[string]string{"router": "[10001][]"})
	check(onOpenShift(), "{}", map[string]string{"router": "[8443 10001][]", "neighbour": "[8000 10001][8000]", "operator": "[8265][]"})
	narrowed := defaults()
	narrowed.ServePeers = []peer{{PodSelector: &metav1.LabelSelector{}}}
	narrowed.ExtraRules = []settings.RayRule{{From: inNamespaces([]string{"mesh"}, nil), Ports: []int32{9265}}}
	check(narrowed, ofRayService, map[string]string{"impostor": "[][]", "operator": "[8000 8265][8000]", "mesh": "[9265][9265]"})

	worker := corev1.Pod{Spec: corev1.PodSpec{HostNetwork: true}, Status: corev1.PodStatus{PodIP: "192.0.2.7"}}
	in.pods = []corev1.Pod{worker}
	check(defaults(), "{}", map[string]string{"host": "[][]"})
	in.pods[0].OwnerReferences = []metav1.OwnerReference{{Controller: new(true), UID: "uid"}}
	check(defaults(), "metadata: {uid: uid}", map[string]string{"host": "[6379 8080 8443 9265 52365][6379 8080 8443 9265 52365]"})
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomPolicy(r *rand.Rand) networkingv1.NetworkPolicy {
	policy := networkingv1.NetworkPolicy{Spec: networkingv1.NetworkPolicySpec{
		PodSelector: *must(metav1.ParseToLabelSelector(pick(r, "", "ray.io/cluster=demo", "ray.io/cluster=other", "ray.io/node-type=head", "ray.io/node-type=worker",
			"ray.io/group=a", "team=ml", "team notin (ml)", "app=postgres", "added=later", "ray.io/is-ray-node", "!ray.io/cluster", "ray.io/serve=true", "app.kubernetes.io/name=kuberay"))),
		PolicyTypes: pick(r, []networkingv1.PolicyType{"Ingress"}, []networkingv1.PolicyType{"Ingress", "Egress"}, []networkingv1.PolicyType{"Egress"}),
	}}
	for range r.IntN(3) {
		policy.Spec.Ingress = append(policy.Spec.Ingress, networkingv1.NetworkPolicyIngressRule{
			From:  pick(r, nil, []peer{{PodSelector: matching("app", "gateway")}}, inNamespaces([]string{"mesh"}, nil)),
			Ports: pick(r, nil, tcp([]int32{pick(r, rayPorts()...)})),
		})
	}
	return policy
}

func TestNoSourceGainsAPortBeyondWhatRayNeeds(t *testing.T) {
	r, restricted := rand.New(rand.NewPCG(3, 4)), 0
	for range 1000 {
		// granted is the minimum, as "visitor role port".
		cfg, raw, granted := defaults(), manifest("{}"), sets.New("found operator head 8265")
		option := func(edit string, configure func(), grants ...string) {
			if r.IntN(3) == 0 {
				raw = edited(raw, edit)
				configure()
				granted.Insert(grants...)
			}
		}
		option("spec: {rayVersion: 2.39.0}", func() {})
		option("spec: {headGroupSpec: {template: {metadata: {labels: {team: ml}}}}}", func() {})
		option(headContainers("[{name: ray, ports: [{name: serve, containerPort: 8000}]}]"), func() {})
		option("spec: {rayVersion: 2.54.0, headGroupSpec: {enableIngress: true}}", func() {})
		if r.IntN(2) == 0 {
			option(ofRayJob, func() {}, "submitter head 8265", "old submitter head 8265")
		} else {
			option(ofRayService, func() {}, "found operator head 8000", "found operator worker 8000")
		}
		option("{}", func() { cfg.MonitoringNamespaces = []string{"openshift-monitoring", "monitoring"} })
		option("{}", func() { cfg.MonitoringNamespaces = []string{"monitoring", "thanos"} }, "prometheus head 8080", "prometheus worker 8080")
		option("{}", func() { cfg.DashboardPeers = inNamespaces([]string{"mesh"}, nil) }, "mesh head 8265")
		option("{}", func() { cfg.ServePeers = inNamespaces([]string{"ingress-nginx"}, nil) }, "router head 8000", "router worker 8000")
		stored, _ := admit(t, cfg, raw, nil)
		cluster := decode(stored)
		prof, _ := storedProfile(cluster)

		in := policyInput{keelson: "keelson-system", operators: []string{"default"}, verified: true}
		for range r.IntN(4) {
			in.others = append(in.others, randomPolicy(r))
		}
		// These are the pods as KubeRay makes them, and as someone may then label them. They may not exist yet.
		podLabels := map[string]labels.Set{
			"head":   labels.Merge(cluster.Spec.HeadGroupSpec.Template.Labels, labels.Set{"ray.io/group": "headgroup"}),
			"worker": {"ray.io/group": "a", "ray.io/serve": "true"},
		}
		for _, role := range []string{"head", "worker"} {
			maps.Copy(podLabels[role], labels.Set{"ray.io/cluster": "demo", "ray.io/node-type": role, "ray.io/is-ray-node": "yes", "app.kubernetes.io/name": "kuberay"})
			if r.IntN(2) == 0 {
				podLabels[role]["added"] = "later"
				in.pods = append(in.pods, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: podLabels[role]}})
			}
		}

		for i, ours := range policies(cluster, prof, &cfg, in) {
			role := []string{"head", "worker"}[i]
			theirs := slices.DeleteFunc(slices.Clone(in.others), func(p networkingv1.NetworkPolicy) bool {
				return p.Spec.PolicyTypes[0] != "Ingress" || !must(metav1.LabelSelectorAsSelector(&p.Spec.PodSelector)).Matches(podLabels[role])
			})
			if len(theirs) == 0 {
				continue
			}
			restricted++
			for name, v := range visitors() {
				for _, port := range rayPorts() {
					before := slices.ContainsFunc(theirs, func(p networkingv1.NetworkPolicy) bool { return reaches(&p, v, port) })
					needed := name == "member" || granted.Has(fmt.Sprint(name, " ", role, " ", port))
					if gained := !before && reaches(ours, v, port); gained != (needed && !before) {
						t.Fatalf("%s gains port %d of the %s: %t\ncluster: %s\nother policies: %+v", name, port, role, gained, stored, theirs)
					}
				}
			}
		}
	}
	if restricted < 500 {
		t.Errorf("only %d roles were restricted, which proves too little", restricted)
	}
}

func TestAPolicyForOtherPodsTakesNothingFromNeighbours(t *testing.T) {
	cluster, cfg := decode(created(t, "{}")), defaults()
	prof, _ := storedProfile(cluster)
	database := networkingv1.NetworkPolicy{Spec: networkingv1.NetworkPolicySpec{PodSelector: *matching("app", "postgres"), PolicyTypes: []networkingv1.PolicyType{"Ingress"}}}
	if head := policies(cluster, prof, &cfg, policyInput{others: []networkingv1.NetworkPolicy{database}})[0]; !reaches(head, visitors()["neighbour"], 8265) {
		t.Error("the dashboard is closed to its namespace")
	}
}
