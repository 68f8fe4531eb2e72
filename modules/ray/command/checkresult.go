package command

import (
	"fmt"
	"io"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/resources"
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
	// Needs is what a client must present.
	Needs string `json:"needs,omitempty"`
	// Setting is what to change to admit more sources.
	Setting string          `json:"setting,omitempty"`
	Sources []allowedSource `json:"sources"`
	// Reachable and Why are about the source that --from names.
	Reachable *bool  `json:"reachable,omitempty"`
	Why       string `json:"why,omitempty"`
}

type allowedSource struct {
	Who    string `json:"who"`
	Policy string `json:"policy,omitempty"`
}

// newCheckResult describes a cluster's layers, and who may reach each port of its head.
func newCheckResult(
	cluster *rayv1.RayCluster, cfg *settings.Config, in resources.PolicyInput, head *corev1.Pod,
) checkResult {
	const notAdmitted = "not keelson's, as it did not admit this cluster"
	const fixedAtCreation = "%s (fixed at creation; for new clusters, see %s in modules.ray.overrides)"

	prof, protected := profile.Stored(cluster)
	result := checkResult{
		Cluster:  module.NameOf(cluster),
		Auth:     notAdmitted,
		TLS:      notAdmitted,
		Policies: notAdmitted,
		Ports:    headPorts(cluster, prof),
	}
	if protected {
		result.Auth = fmt.Sprintf(fixedAtCreation, describeAuth(prof.Auth), "tokenEnabled")
		result.TLS = fmt.Sprintf(fixedAtCreation, describeTLS(prof.TLS), "mTLSEnabled")
		result.Policies = describePolicies(cluster, cfg, in)
	}
	for i := range result.Ports {
		port := &result.Ports[i]
		port.Sources = allowedSources(resources.IngressIsolation(in.Policies, head, port.Port))
	}
	return result
}

func describeAuth(auth profile.Auth) string {
	switch auth {
	case profile.AuthUser:
		return "the cluster's own token"
	case profile.AuthOAuth:
		return "OpenShift's login"
	default:
		return string(auth)
	}
}

func describeTLS(tls profile.TLS) string {
	switch tls {
	case profile.TLSKeelson:
		return "mutual, from keelson's CA"
	case profile.TLSKubeRay:
		return "KubeRay's"
	case profile.TLSUser:
		return "the cluster's own"
	default:
		return string(tls)
	}
}

func describePolicies(cluster *rayv1.RayCluster, cfg *settings.Config, in resources.PolicyInput) string {
	if profile.KubeRayLimitsIngress(cluster) {
		return "KubeRay's, from spec.networkPolicy"
	}
	mode := cfg.LayersIn(cluster.Namespace).Policies
	restricting := resources.RestrictingPolicies(cluster, rayv1.HeadNode, in)
	if mode == settings.PoliciesStandard && len(restricting) > 0 {
		return "minimal, as the head is also restricted by " + module.TruncatedList(restricting)
	}
	return string(mode) + " (networkPolicies in modules.ray.overrides)"
}

func headPorts(cluster *rayv1.RayCluster, prof profile.Profile) []portResult {
	var needed []string
	if profile.RequiresToken(cluster, prof) {
		needed = append(needed, "the token")
	}
	overHTTP := strings.Join(needed, " and ")
	if prof.TLS != profile.TLSNone && prof.TLS != "" {
		needed = append(needed, "a client certificate")
	}
	overGRPC := strings.Join(needed, " and ")

	ports := profile.PortsOf(cluster)
	results := []portResult{
		{Name: "dashboard", Port: ports.Dashboard, Needs: overHTTP, Setting: "modules.ray.dashboardPeers"},
		{Name: "client", Port: ports.Client, Needs: overGRPC, Setting: "modules.ray.extraRules"},
		{Name: "gcs", Port: ports.GCS, Needs: overGRPC, Setting: "modules.ray.extraRules"},
	}
	if len(ports.Serve) == 0 {
		const setting = `the Ray container's ports, one of which must be named "serve"`
		results = append(results, portResult{Name: "serve", Port: utils.DefaultServingPort, Setting: setting})
	}
	for _, port := range sets.List(sets.New(ports.Serve...)) {
		results = append(results, portResult{Name: "serve", Port: port, Setting: "modules.ray.servePeers"})
	}
	if len(ports.Metrics) > 0 {
		results = append(results, portResult{Name: "metrics", Port: ports.Metrics[0], Setting: "modules.ray.monitoringNamespaces"})
	}
	return results
}

func allowedSources(ingress resources.Isolation) []allowedSource {
	if len(ingress.Policies) == 0 {
		return []allowedSource{{Who: "anyone, as no policy applies to the head"}}
	}
	var sources []allowedSource
	for _, rule := range ingress.Rules {
		for _, who := range rule.DescribePeers() {
			sources = append(sources, allowedSource{Who: who, Policy: rule.Policy.Name})
		}
	}
	return sources
}

// evaluate says whether a source can reach the port, which takes both its own egress and the head's ingress.
func (r *portResult) evaluate(source, head endpoint) {
	egress := resources.EgressIsolation(source.policies, source.Pod, head.Pod, r.Port)
	_, mayLeave := egress.RuleFor(head.Endpoint)
	ingress := resources.IngressIsolation(head.policies, head.Pod, r.Port)
	rule, mayEnter := ingress.RuleFor(source.Endpoint)

	switch {
	case len(egress.Policies) > 0 && !mayLeave:
		r.Reachable = new(false)
		r.Why = "its own egress is limited by " + module.TruncatedList(egress.Policies)
	case len(ingress.Policies) == 0:
		r.Reachable = new(true)
		r.Why = "no policy applies to the head"
	case mayEnter:
		r.Reachable = new(true)
		r.Why = "policy " + rule.Policy.Name + " admits it"
	default:
		r.Reachable = new(false)
		r.Why = fmt.Sprintf("no rule of %s admits it. Add a NetworkPolicy of your own, or change %s",
			module.TruncatedList(ingress.Policies), r.Setting)
	}
}

// write prints the result for people.
func (r checkResult) write(out io.Writer) error {
	lines := []string{
		"RayCluster " + r.Cluster,
		"  Auth:             " + r.Auth,
		"  TLS:              " + r.TLS,
		"  NetworkPolicies:  " + r.Policies,
	}
	for _, warning := range r.Warnings {
		lines = append(lines, "  Warning:          "+warning)
	}
	for _, port := range r.Ports {
		lines = append(lines, port.lines(r.From)...)
	}
	_, err := fmt.Fprintln(out, strings.Join(lines, "\n"))
	return err
}

func (r *portResult) lines(from string) []string {
	lines := []string{"", fmt.Sprintf("Port %d (%s)", r.Port, r.Name)}
	if r.Reachable != nil {
		verdict := "BLOCKED"
		if *r.Reachable {
			verdict = "OPEN"
		}
		lines = append(lines, fmt.Sprintf("  From %s: %s, as %s", from, verdict, r.Why))
	}
	if r.Needs != "" {
		lines = append(lines, "  Clients need "+r.Needs+"; see keelson ray credentials")
	}
	for _, source := range r.Sources {
		line := "  Open to " + source.Who
		if source.Policy != "" {
			line += ", by policy " + source.Policy
		}
		lines = append(lines, line)
	}
	if r.Reachable == nil {
		lines = append(lines, "  To admit more, change "+r.Setting)
	}
	return lines
}
