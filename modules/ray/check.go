package ray

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// checkResult answers "why can I not connect?" for a cluster's head.
type checkResult struct {
	Cluster  string       `json:"cluster"`
	Auth     string       `json:"auth"`
	TLS      string       `json:"tls"`
	Policies string       `json:"networkPolicies"`
	Warnings []string     `json:"warnings,omitempty"`
	From     string       `json:"from,omitempty"`
	Ports    []portResult `json:"ports"`
}

type portResult struct {
	Name string `json:"name"`
	Port int32  `json:"port"`
	// Needs is what a client must present, and Setting is the key that admits more sources.
	Needs   string   `json:"needs,omitempty"`
	Setting string   `json:"setting,omitempty"`
	Sources []source `json:"sources"`
	// Reachable and Why are about the source that --from names.
	Reachable *bool  `json:"reachable,omitempty"`
	Why       string `json:"why,omitempty"`
}

type source struct {
	Who    string `json:"who"`
	Policy string `json:"policy,omitempty"`
}

func checkCommand(factory *kubeflags.Factory) *cobra.Command {
	var from string
	cmd := &cobra.Command{
		Use: "check CLUSTER", Short: "Show a cluster's protection, and who may reach each port of its head",
		Example: "  keelson ray check demo --from notebooks/jupyter-0", Args: cobra.ExactArgs(1),
	}
	flags := factory.Bind(cmd)
	cmd.Flags().StringVar(&from, "from", "", "judge each port for NAMESPACE/POD, or for a pod with no labels in NAMESPACE")
	cmd.ValidArgsFunction = flags.Names(rayv1.GroupVersion.WithKind("RayClusterList"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, clientErr := flags.Client()
		namespace, err := flags.Namespace()
		if clientErr != nil || err != nil {
			return errors.Join(clientErr, err)
		}
		cfg, err := flags.Config(cmd.Context(), c)
		// A tenant may not read keelson's configuration, and the policies themselves say nearly all.
		if apierrors.IsForbidden(err) {
			err = nil
		}
		if err != nil {
			return err
		}
		result, err := check(cmd.Context(), c, client.ObjectKey{Namespace: namespace, Name: args[0]}, from, new(config.Settings[KubeRayConfiguration](cfg, moduleName)))
		if err != nil {
			return err
		}
		return kubeflags.Print(flags.Output, cmd.OutOrStdout(), result, writeCheck)
	}
	return cmd
}

func check(ctx context.Context, c client.Reader, key client.ObjectKey, from string, cfg *KubeRayConfiguration) (checkResult, error) {
	cluster := &rayv1.RayCluster{}
	if err := c.Get(ctx, key, cluster); err != nil {
		return checkResult{}, err
	}
	var all networkingv1.NetworkPolicyList
	var pods corev1.PodList
	here := client.InNamespace(key.Namespace)
	if err := errors.Join(c.List(ctx, &all, here), c.List(ctx, &pods, here, client.MatchingLabels{utils.RayClusterLabelKey: key.Name})); err != nil {
		return checkResult{}, err
	}
	prof, ours := storedProfile(cluster)
	result := describeLayers(cluster, prof, ours, cfg, policyInput{others: all.Items, pods: pods.Items})
	if ours {
		result.Warnings = advice(ctx, cluster, prof, cfg, newSurroundings(c, c), false)
	}
	head := headOf(cluster, pods.Items)
	result.Ports = portsToCheck(cluster, prof)
	for i := range result.Ports {
		result.Ports[i].listSources(all.Items, head)
	}
	if from == "" {
		return result, nil
	}

	result.From = from
	origin, egress, err := readSource(ctx, c, from)
	if err != nil {
		return checkResult{}, fmt.Errorf("--from %s: %w", from, err)
	}
	destination, err := endpointOf(ctx, c, head)
	for i := range result.Ports {
		result.Ports[i].judge(all.Items, egress, origin, destination)
	}
	return result, err
}

// headOf is the head's pod, or else the one that KubeRay would make.
func headOf(cluster *rayv1.RayCluster, pods []corev1.Pod) *corev1.Pod {
	if i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Labels[utils.RayNodeTypeLabelKey] == string(rayv1.HeadNode) }); i >= 0 {
		return &pods[i]
	}
	g, _ := group{head: true}.in(cluster)
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Labels: g.podLabels(cluster)}, Spec: *g.pod}
}

func readSource(ctx context.Context, c client.Reader, from string) (endpoint, []networkingv1.NetworkPolicy, error) {
	namespace, name, named := strings.Cut(from, "/")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}}
	if named {
		if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, pod); err != nil {
			return endpoint{}, nil, err
		}
	}
	origin, err := endpointOf(ctx, c, pod)
	if err != nil {
		return endpoint{}, nil, err
	}
	var policies networkingv1.NetworkPolicyList
	err = c.List(ctx, &policies, client.InNamespace(namespace))
	return origin, policies.Items, err
}

func endpointOf(ctx context.Context, c client.Reader, pod *corev1.Pod) (endpoint, error) {
	namespace := &corev1.Namespace{}
	err := c.Get(ctx, client.ObjectKey{Name: pod.Namespace}, namespace)
	return endpoint{pod, labels.Set(namespace.Labels)}, err
}

func describeLayers(cluster *rayv1.RayCluster, prof profile, ours bool, cfg *KubeRayConfiguration, in policyInput) checkResult {
	result := checkResult{Cluster: module.NameOf(cluster)}
	if !ours {
		const notOurs = "not keelson's, as it did not admit this cluster"
		result.Auth, result.TLS, result.Policies = notOurs, notOurs, notOurs
		return result
	}
	const fixed = " (fixed at creation; for new clusters, see %s in modules.ray.overrides)"
	result.Auth = map[authKind]string{
		authToken: "token", authUser: "the cluster's own token", authOAuth: "OpenShift's login", authNone: "none",
	}[prof.Auth] + fmt.Sprintf(fixed, "tokenEnabled")
	result.TLS = map[tlsKind]string{
		tlsKeelson: "mutual, from keelson's CA", tlsKubeRay: "KubeRay's", tlsUser: "the cluster's own", tlsNone: "none",
	}[prof.TLS] + fmt.Sprintf(fixed, "mTLSEnabled")
	others := restrictors(cluster, rayv1.HeadNode, in)
	switch mode := layersIn(cfg, cluster.Namespace).policies; {
	case !wantsPolicies(cluster):
		result.Policies = "KubeRay's, from spec.networkPolicy"
	case mode == settings.RayPoliciesStandard && len(others) > 0:
		result.Policies = "minimal, as the head is also restricted by " + module.TruncatedList(others)
	default:
		result.Policies = string(mode) + " (networkPolicies in modules.ray.overrides)"
	}
	return result
}

func portsToCheck(cluster *rayv1.RayCluster, prof profile) []portResult {
	var overHTTP, overGRPC []string
	if demandsAToken(cluster, prof) {
		overHTTP, overGRPC = []string{"the token"}, []string{"the token"}
	}
	if prof.TLS != tlsNone && prof.TLS != "" {
		overGRPC = append(overGRPC, "a client certificate")
	}
	p := portsOf(cluster)
	results := []portResult{
		{Name: "dashboard", Port: p.dashboard, Needs: strings.Join(overHTTP, " and "), Setting: "modules.ray.dashboardPeers"},
		{Name: "client", Port: p.client, Needs: strings.Join(overGRPC, " and "), Setting: "modules.ray.extraRules"},
		{Name: "gcs", Port: p.gcs, Needs: strings.Join(overGRPC, " and "), Setting: "modules.ray.extraRules"},
	}
	if len(p.serve) == 0 {
		results = append(results, portResult{Name: "serve", Port: utils.DefaultServingPort, Setting: `the Ray container's ports, one of which must be named "serve"`})
	}
	for _, port := range slices.Compact(slices.Sorted(slices.Values(p.serve))) {
		results = append(results, portResult{Name: "serve", Port: port, Setting: "modules.ray.servePeers"})
	}
	for _, port := range p.metrics[:min(1, len(p.metrics))] {
		results = append(results, portResult{Name: "metrics", Port: port, Setting: "modules.ray.monitoringNamespaces"})
	}
	return results
}

func (r *portResult) listSources(all []networkingv1.NetworkPolicy, head *corev1.Pod) {
	isolating, rules := rulesFor(all, networkingv1.PolicyTypeIngress, head, head, r.Port)
	if len(isolating) == 0 {
		r.Sources = []source{{Who: "anyone, as no policy applies to the head"}}
	}
	for _, rule := range rules {
		for _, who := range rule.describePeers() {
			r.Sources = append(r.Sources, source{who, rule.policy.Name})
		}
	}
}

func (r *portResult) judge(ingress, egress []networkingv1.NetworkPolicy, from, to endpoint) {
	r.Reachable = new(false)
	isolating, rules := rulesFor(egress, networkingv1.PolicyTypeEgress, from.pod, to.pod, r.Port)
	if len(isolating) > 0 && !slices.ContainsFunc(rules, func(rule policyRule) bool { return rule.admits(to) }) {
		r.Why = "its own egress is limited by " + module.TruncatedList(isolating)
		return
	}
	isolating, rules = rulesFor(ingress, networkingv1.PolicyTypeIngress, to.pod, to.pod, r.Port)
	switch i := slices.IndexFunc(rules, func(rule policyRule) bool { return rule.admits(from) }); {
	case len(isolating) == 0:
		r.Reachable, r.Why = new(true), "no policy applies to the head"
	case i >= 0:
		r.Reachable, r.Why = new(true), "policy "+rules[i].policy.Name+" admits it"
	default:
		r.Why = "no rule of " + module.TruncatedList(isolating) + " admits it. Add a NetworkPolicy of your own, or change " + r.Setting
	}
}

func writeCheck(result checkResult, out io.Writer) error {
	var text strings.Builder
	line := func(format string, args ...any) { text.WriteString(fmt.Sprintf(format, args...) + "\n") }
	line("RayCluster %s\n  Auth:             %s\n  TLS:              %s\n  NetworkPolicies:  %s", result.Cluster, result.Auth, result.TLS, result.Policies)
	for _, warning := range result.Warnings {
		line("  Warning:          %s", warning)
	}
	for _, port := range result.Ports {
		line("\nPort %d (%s)", port.Port, port.Name)
		if port.Reachable != nil && *port.Reachable {
			line("  From %s: OPEN, as %s", result.From, port.Why)
		} else if port.Reachable != nil {
			line("  From %s: BLOCKED, as %s", result.From, port.Why)
		}
		if port.Needs != "" {
			line("  Clients need %s; see keelson ray credentials", port.Needs)
		}
		for _, s := range port.Sources {
			line("  Open to %s", strings.TrimSuffix(s.Who+", by policy "+s.Policy, ", by policy "))
		}
		if port.Reachable == nil {
			line("  To admit more, change %s", port.Setting)
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}
