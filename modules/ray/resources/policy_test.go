package resources_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	ct "github.com/keelson-io/keelson/modules/ray/clustertest"
	"github.com/keelson-io/keelson/modules/ray/resources"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

type peer = networkingv1.NetworkPolicyPeer

// source is a pod that dials the cluster. One on the host's network has only the label "address".
type source struct {
	namespace string
	labels    labels.Set
}

func sources() map[string]source {
	operator := labels.Set{"app.kubernetes.io/component": "kuberay-operator"}
	member := labels.Set{"ray.io/cluster": "demo"}
	submitter := func(job string) labels.Set {
		return labels.Set{"ray.io/originated-from-crd": "RayJob", "ray.io/originated-from-cr-name": job, "batch.kubernetes.io/job-name": job}
	}
	return map[string]source{
		"member":               {namespace: "ns", labels: member},
		"neighbour":            {namespace: "ns"},
		"gateway":              {namespace: "ns", labels: labels.Set{"app": "gateway"}},
		"submitter":            {namespace: "ns", labels: submitter("mine")},
		"other job":            {namespace: "ns", labels: submitter("other")},
		"old submitter":        {namespace: "ns", labels: labels.Set{"batch.kubernetes.io/job-name": "mine"}},
		"operator":             {namespace: "ray-system", labels: operator},
		"found operator":       {namespace: "default", labels: operator},
		"prometheus":           {namespace: "monitoring"},
		"KubeRay's prometheus": {namespace: "prometheus-system"},
		"router":               {namespace: "ingress-nginx"},
		"mesh":                 {namespace: "mesh"},
		"keelson":              {namespace: "keelson-system", labels: labels.Set{"app.kubernetes.io/name": "keelson"}},
		"impostor":             {namespace: "elsewhere", labels: labels.Merge(operator, member)},
		"host":                 {labels: labels.Set{"address": "192.0.2.7"}},
	}
}

func rayPorts() []int32 { return []int32{6379, 8000, 8080, 8265, 8443, 9265, 10001, 52365} }

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	return ct.Must(metav1.LabelSelectorAsSelector(selector)).Matches(set)
}

// reaches evaluates a policy of namespace "ns" as a network plugin does. It shares no code with evaluate.go.
func reaches(policy *networkingv1.NetworkPolicy, from source, port int32) bool {
	matchesPeer := func(p peer) bool {
		if p.IPBlock != nil {
			return p.IPBlock.CIDR == from.labels["address"]+"/32"
		}
		inNamespace := from.namespace == "ns"
		if p.NamespaceSelector != nil {
			inNamespace = selects(p.NamespaceSelector, labels.Set{corev1.LabelMetadataName: from.namespace})
		}
		return inNamespace && (p.PodSelector == nil || selects(p.PodSelector, from.labels))
	}
	matchesPort := func(p networkingv1.NetworkPolicyPort) bool {
		return p.Port.IntVal == port || (p.EndPort != nil && p.Port.IntVal < port && port <= *p.EndPort)
	}
	return slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
		return (len(rule.From) == 0 || slices.ContainsFunc(rule.From, matchesPeer)) &&
			(len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, matchesPort))
	})
}

// openPorts prints the ports that a source can reach on the head, and then those on the workers.
func openPorts(policies []*networkingv1.NetworkPolicy, from source) string {
	var text string
	for _, policy := range policies {
		text += fmt.Sprint(slices.DeleteFunc(rayPorts(), func(port int32) bool { return !reaches(policy, from, port) }))
	}
	return text
}

func selector(text string) *metav1.LabelSelector { return ct.Must(metav1.ParseToLabelSelector(text)) }

func inNamespace(name string) []peer {
	return []peer{{NamespaceSelector: selector(corev1.LabelMetadataName + "=" + name)}}
}

func policyInput() resources.PolicyInput {
	return resources.PolicyInput{KeelsonNamespace: "keelson-system", OperatorNamespaces: []string{"default"}}
}

// behindProxy moves Ray's dashboard to port 8443, and gives the head a sidecar with the given port.
func behindProxy(port string) string {
	return "spec: {headGroupSpec: {rayStartParams: {dashboard-port: '8443'}, template: {spec: {containers: " +
		"[{name: ray, ports: [{containerPort: 6379}]}, {name: proxy, ports: [" + port + "]}]}}}}"
}

func TestWhoCanReachWhichPort(t *testing.T) {
	const all = "[6379 8000 8080 8265 8443 9265 10001 52365]"
	narrowed := ct.Config()
	narrowed.ServePeers = []peer{{PodSelector: &metav1.LabelSelector{}}}
	narrowed.ExtraRules = []settings.Rule{{From: inNamespace("mesh"), Ports: []int32{9265}}}
	hostNetworkPod := func(owners ...metav1.OwnerReference) []corev1.Pod {
		return []corev1.Pod{{
			ObjectMeta: metav1.ObjectMeta{OwnerReferences: owners},
			Spec:       corev1.PodSpec{HostNetwork: true},
			Status:     corev1.PodStatus{PodIP: "192.0.2.7"},
		}}
	}

	for name, tc := range map[string]struct {
		cfg   *settings.Config
		edits []string
		pods  []corev1.Pod
		// want gives the open ports of the head and of the workers, by source.
		want map[string]string
	}{
		"by default": {
			want: map[string]string{
				"member":               all + all,
				"neighbour":            "[8000 8265 10001][8000]",
				"operator":             "[8265][]",
				"found operator":       "[8265][]",
				"prometheus":           "[8080][8080]",
				"KubeRay's prometheus": "[8080][8080]",
				"impostor":             "[][]",
				"router":               "[][]",
			},
		},
		"KubeRay's Ingress, before the dashboard is verified": {
			edits: []string{"spec: {headGroupSpec: {enableIngress: true}}"},
			want:  map[string]string{"router": "[][]", "keelson": "[8265][]"},
		},
		"a RayJob's cluster without a token": {
			edits: []string{ct.OfRayJob, "spec: {rayVersion: 2.39.0}"},
			want: map[string]string{
				"neighbour":     "[8000 10001][8000]",
				"submitter":     "[8000 8265 10001][8000]",
				"old submitter": "[8000 8265 10001][8000]",
				"other job":     "[8000 10001][8000]",
			},
		},
		"a moved dashboard": {
			edits: []string{"spec: {headGroupSpec: {rayStartParams: {dashboard-port: '9265'}}}"},
			want:  map[string]string{"neighbour": "[8000 9265 10001][8000]", "operator": "[9265][]"},
		},
		"a RayService's cluster": {
			edits: []string{ct.OfRayService},
			want:  map[string]string{"impostor": "[8000][8000]", "operator": "[8000 8265][8000]"},
		},
		"a control port that is named like a Serve port": {
			edits: []string{ct.HeadContainers("[{name: ray, ports: [{name: serve-sneaky, containerPort: 8265}]}]")},
			want:  map[string]string{"impostor": "[][]"},
		},
		"a proxy on the default port": {
			edits: []string{behindProxy("{containerPort: 8265}")},
			want:  map[string]string{"neighbour": "[8265 10001][]", "operator": "[8265][]"},
		},
		"a proxy on a named port": {
			edits: []string{behindProxy("{name: dashboard, containerPort: 9265}")},
			want:  map[string]string{"operator": "[9265][]"},
		},
		"a proxy that claims a control port": {
			edits: []string{behindProxy("{name: dashboard, containerPort: 6379}")},
			want:  map[string]string{"operator": "[8443][]"},
		},
		"a proxy in a restartable init container": {
			edits: []string{"spec: {headGroupSpec: {rayStartParams: {dashboard-port: '8443'}, template: {spec: {initContainers: " +
				"[{name: proxy, restartPolicy: Always, ports: [{containerPort: 8265}]}]}}}}"},
			want: map[string]string{"operator": "[8265][]"},
		},
		"a sidecar with a dashboard of its own": {
			edits: []string{ct.HeadContainers("[{name: ray}, {name: grafana, ports: [{name: dashboard, containerPort: 9265}]}]")},
			want:  map[string]string{"operator": "[8265][]"},
		},
		"published": {
			cfg:  ct.PublishingConfig(),
			want: map[string]string{"router": "[8265 10001][]", "impostor": "[][]"},
		},
		"published without a token": {
			cfg:   ct.PublishingConfig(),
			edits: []string{"spec: {rayVersion: 2.39.0}"},
			want:  map[string]string{"router": "[10001][]"},
		},
		"published on OpenShift": {
			cfg:  ct.OpenShiftConfig(),
			want: map[string]string{"router": "[8443 10001][]", "neighbour": "[8000 10001][8000]", "operator": "[8265][]"},
		},
		"servePeers and extraRules": {
			cfg:   narrowed,
			edits: []string{ct.OfRayService},
			want:  map[string]string{"impostor": "[][]", "operator": "[8000 8265][8000]", "mesh": "[9265][9265]"},
		},
		"a hostNetwork pod that the cluster does not own": {
			pods: hostNetworkPod(),
			want: map[string]string{"host": "[][]"},
		},
		"a hostNetwork pod of the cluster": {
			edits: []string{"metadata: {uid: uid}"},
			pods:  hostNetworkPod(metav1.OwnerReference{Controller: new(true), UID: "uid"}),
			want:  map[string]string{"host": "[6379 8080 8443 9265 52365][6379 8080 8443 9265 52365]"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if tc.cfg == nil {
				tc.cfg = ct.Config()
			}
			in := policyInput()
			in.Pods = tc.pods
			stored := ct.Create(t, tc.cfg, ct.Manifest(tc.edits...))
			policies := resources.Policies(ct.Decode(stored), ct.ProfileOf(stored), tc.cfg, in)
			for from, want := range tc.want {
				ct.Expect(t, "the ports that are open to "+from, openPorts(policies, sources()[from]), want)
			}
		})
	}
}

func TestAFieldThatCannotBeDecodedOpensNothing(t *testing.T) {
	stored := ct.Create(t, ct.Config(), ct.Manifest(behindProxy("{name: dashboard, containerPort: 9265}")))
	whole := resources.Policies(ct.Decode(stored), ct.ProfileOf(stored), ct.Config(), policyInput())
	after := func(edit string) []*networkingv1.NetworkPolicy {
		in := policyInput()
		in.Undecodable = true
		return resources.Policies(ct.Decode(ct.Edit(stored, edit)), ct.ProfileOf(stored), ct.Config(), in)
	}

	t.Run("a bad quantity changes no policy", func(t *testing.T) {
		ct.Expect(t, "the policies", after("spec: {headGroupSpec: {template: {spec: {resources: {requests: {cpu: '1e0.5'}}}}}}"), whole)
	})
	t.Run("a bad port leaves only the cluster's own pods admitted", func(t *testing.T) {
		policies := after(behindProxy("{name: dashboard, containerPort: 1999619996199}"))
		for name, from := range sources() {
			want := "[][]"
			if name == "member" {
				want = openPorts(whole, from)
			}
			ct.Expect(t, "the ports that are open to "+name, openPorts(policies, from), want)
		}
	})
}

func TestAPolicyForOtherPodsTakesNothingFromNeighbours(t *testing.T) {
	stored := ct.Create(t, ct.Config(), ct.Manifest())
	database := networkingv1.NetworkPolicy{Spec: networkingv1.NetworkPolicySpec{
		PodSelector: *selector("app=postgres"),
		PolicyTypes: []networkingv1.PolicyType{"Ingress"},
	}}
	in := resources.PolicyInput{Policies: []networkingv1.NetworkPolicy{database}}
	head := resources.Policies(ct.Decode(stored), ct.ProfileOf(stored), ct.Config(), in)[0]
	ct.Expect(t, "whether a neighbour reaches the dashboard", reaches(head, sources()["neighbour"], 8265), true)
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomPolicy(r *rand.Rand) networkingv1.NetworkPolicy {
	type directions = []networkingv1.PolicyType
	policy := networkingv1.NetworkPolicy{Spec: networkingv1.NetworkPolicySpec{
		PodSelector: *selector(pick(r,
			"", "ray.io/cluster=demo", "ray.io/cluster=other", "ray.io/node-type=head", "ray.io/node-type=worker",
			"ray.io/group=a", "team=ml", "team notin (ml)", "app=postgres", "added=later", "ray.io/is-ray-node",
			"!ray.io/cluster", "ray.io/serve=true", "app.kubernetes.io/name=kuberay",
		)),
		PolicyTypes: pick(r, directions{"Ingress"}, directions{"Ingress", "Egress"}, directions{"Egress"}),
	}}
	for range r.IntN(3) {
		policy.Spec.Ingress = append(policy.Spec.Ingress, networkingv1.NetworkPolicyIngressRule{
			From:  pick(r, nil, []peer{{PodSelector: selector("app=gateway")}}, inNamespace("mesh")),
			Ports: pick(r, nil, []networkingv1.NetworkPolicyPort{{Port: new(intstr.FromInt32(pick(r, rayPorts()...)))}}),
		})
	}
	return policy
}

// randomSetup returns settings and a cluster, and what a minimal policy must open for them, as "source role port".
func randomSetup(r *rand.Rand) (cfg *settings.Config, manifest []byte, needed sets.Set[string]) {
	cfg = ct.Config()
	manifest = ct.Manifest()
	needed = sets.New("found operator head 8265")
	sometimes := func() bool { return r.IntN(3) == 0 }
	for _, edit := range []string{
		"spec: {rayVersion: 2.39.0}",
		"spec: {headGroupSpec: {template: {metadata: {labels: {team: ml}}}}}",
		ct.HeadContainers("[{name: ray, ports: [{name: serve, containerPort: 8000}]}]"),
		"spec: {rayVersion: 2.54.0, headGroupSpec: {enableIngress: true}}",
	} {
		if sometimes() {
			manifest = ct.Edit(manifest, edit)
		}
	}
	switch r.IntN(6) {
	case 0:
		manifest = ct.Edit(manifest, ct.OfRayJob)
		needed.Insert("submitter head 8265", "old submitter head 8265")
	case 1:
		manifest = ct.Edit(manifest, ct.OfRayService)
		needed.Insert("found operator head 8000", "found operator worker 8000")
	}
	if sometimes() {
		cfg.MonitoringNamespaces = []string{"openshift-monitoring", "monitoring"}
	}
	if sometimes() {
		cfg.MonitoringNamespaces = []string{"monitoring", "thanos"}
		needed.Insert("prometheus head 8080", "prometheus worker 8080")
	}
	if sometimes() {
		cfg.DashboardPeers = inNamespace("mesh")
		needed.Insert("mesh head 8265")
	}
	if sometimes() {
		cfg.ServePeers = inNamespace("ingress-nginx")
		needed.Insert("router head 8000", "router worker 8000")
	}
	return cfg, manifest, needed
}

func TestNoSourceGainsAPortBeyondWhatRayNeeds(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	roles := []string{"head", "worker"}
	restrictedRoles := 0
	for range 1000 {
		cfg, manifest, needed := randomSetup(r)
		stored := ct.Create(t, cfg, manifest)
		cluster := ct.Decode(stored)
		in := policyInput()
		in.DashboardVerified = true
		for range r.IntN(4) {
			in.Policies = append(in.Policies, randomPolicy(r))
		}
		// These are the pods as KubeRay makes them, and as someone may then label them. They may not exist yet.
		podLabels := map[string]labels.Set{
			"head":   labels.Merge(cluster.Spec.HeadGroupSpec.Template.Labels, labels.Set{"ray.io/group": "headgroup"}),
			"worker": {"ray.io/group": "a", "ray.io/serve": "true"},
		}
		for _, role := range roles {
			maps.Copy(podLabels[role], labels.Set{
				"ray.io/cluster": "demo", "ray.io/node-type": role, "ray.io/is-ray-node": "yes", "app.kubernetes.io/name": "kuberay",
			})
			if r.IntN(2) == 0 {
				podLabels[role]["added"] = "later"
				in.Pods = append(in.Pods, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: podLabels[role]}})
			}
		}

		for i, ours := range resources.Policies(cluster, ct.ProfileOf(stored), cfg, in) {
			role := roles[i]
			theirs := slices.DeleteFunc(slices.Clone(in.Policies), func(p networkingv1.NetworkPolicy) bool {
				return p.Spec.PolicyTypes[0] != "Ingress" || !selects(&p.Spec.PodSelector, podLabels[role])
			})
			if len(theirs) == 0 {
				continue
			}
			restrictedRoles++
			for name, from := range sources() {
				for _, port := range rayPorts() {
					alreadyOpen := slices.ContainsFunc(theirs, func(p networkingv1.NetworkPolicy) bool { return reaches(&p, from, port) })
					want := name == "member" || needed.Has(fmt.Sprint(name, " ", role, " ", port))
					if !alreadyOpen && reaches(ours, from, port) != want {
						t.Fatalf("whether %s gains port %d of the %s is not %t\ncluster: %s\nother policies: %+v", name, port, role, want, stored, theirs)
					}
				}
			}
		}
	}
	if restrictedRoles < 500 {
		t.Errorf("only %d roles were restricted, which proves too little", restrictedRoles)
	}
}
