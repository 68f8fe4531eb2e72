package settings

import (
	"slices"

	"github.com/distribution/reference"
	networkingv1 "k8s.io/api/networking/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/config/validate"
)

// Validate returns every error in the section.
func (r KubeRayConfiguration) Validate(path *field.Path) field.ErrorList {
	errs := &validate.Errors{}
	image := func(key, name string) {
		if _, err := reference.ParseNormalizedNamed(name); err != nil {
			errs.Add(field.Invalid(path.Child(key), name, err.Error()))
		}
	}
	names := func(key string, list []string, valid func(string) []string) {
		for i, name := range list {
			errs.Name(path.Child(key).Index(i), name, valid)
		}
	}
	optional := func(path *field.Path, name string) {
		if name != "" {
			errs.Name(path, name, validation.IsDNS1123Subdomain)
		}
	}
	image("initImage", r.InitImage)
	if r.OAuthProxyImage != "" {
		image("oauthProxyImage", r.OAuthProxyImage)
	}
	errs.Name(path.Child("clusterDomain"), r.ClusterDomain, validation.IsDNS1123Subdomain)
	optional(path.Child("ingressDomain"), r.IngressDomain)
	optional(path.Child("ingress", "className"), r.Ingress.ClassName)
	optional(path.Child("ingress", "tlsSecretName"), r.Ingress.TLSSecretName)
	errs.Add(apivalidation.ValidateAnnotations(r.Ingress.Annotations, path.Child("ingress", "annotations"))...)
	names("imagePullSecrets", r.ImagePullSecrets, validation.IsDNS1123Subdomain)
	names("namespaces", r.Namespaces, validation.IsDNS1123Label)
	names("warnNamespaces", r.WarnNamespaces, validation.IsDNS1123Label)
	names("operatorNamespaces", r.OperatorNamespaces, validation.IsDNS1123Label)
	names("monitoringNamespaces", r.MonitoringNamespaces, validation.IsDNS1123Label)
	validatePeers(errs, path.Child("dashboardPeers"), r.DashboardPeers)
	validatePeers(errs, path.Child("ingressPeers"), r.IngressPeers)
	validatePeers(errs, path.Child("servePeers"), r.ServePeers)
	for i, override := range r.Overrides {
		at := path.Child("overrides").Index(i)
		validate.Require(errs, len(override.Namespaces) > 0, at.Child("namespaces"), field.OmitValueType{}, "must name a namespace")
		for j, name := range override.Namespaces {
			errs.Name(at.Child("namespaces").Index(j), name, validation.IsDNS1123Label)
		}
		known := []RayPolicies{RayPoliciesStandard, RayPoliciesMinimal, RayPoliciesNone}
		if override.NetworkPolicies != "" && !slices.Contains(known, override.NetworkPolicies) {
			errs.Add(field.NotSupported(at.Child("networkPolicies"), override.NetworkPolicies, known))
		}
		validatePeers(errs, at.Child("dashboardPeers"), override.DashboardPeers)
	}
	for i, rule := range r.ExtraRules {
		at := path.Child("extraRules").Index(i)
		validate.Require(errs, len(rule.From) > 0 && len(rule.Ports) > 0, at, field.OmitValueType{}, "needs both from and ports")
		validatePeers(errs, at.Child("from"), rule.From)
		for j, port := range rule.Ports {
			validate.Require(errs, port > 0 && port < 1<<16, at.Child("ports").Index(j), port, "must be from 1 to 65535")
		}
	}
	return errs.List()
}

func validatePeers(errs *validate.Errors, path *field.Path, peers []networkingv1.NetworkPolicyPeer) {
	for i, peer := range peers {
		validatePeer(errs, path.Index(i), peer)
	}
}

func validatePeer(errs *validate.Errors, path *field.Path, peer networkingv1.NetworkPolicyPeer) {
	selects := peer.PodSelector != nil || peer.NamespaceSelector != nil
	validate.Require(errs, selects != (peer.IPBlock != nil), path, field.OmitValueType{}, "needs either ipBlock, or podSelector and/or namespaceSelector")
	var strict metavalidation.LabelSelectorValidationOptions
	errs.Add(metavalidation.ValidateLabelSelector(peer.PodSelector, strict, path.Child("podSelector"))...)
	errs.Add(metavalidation.ValidateLabelSelector(peer.NamespaceSelector, strict, path.Child("namespaceSelector"))...)
	if block := peer.IPBlock; block != nil {
		errs.Add(validation.IsValidCIDR(path.Child("ipBlock", "cidr"), block.CIDR)...)
		for i, cidr := range block.Except {
			errs.Add(validation.IsValidCIDR(path.Child("ipBlock", "except").Index(i), cidr)...)
		}
	}
}
