package settings

import (
	"math"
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
func Validate(c Config, path *field.Path) field.ErrorList {
	errs := &validate.Errors{}
	validateImage(errs, path.Child("initImage"), c.InitImage)
	if c.OAuthProxyImage != "" {
		validateImage(errs, path.Child("oauthProxyImage"), c.OAuthProxyImage)
	}
	errs.Name(path.Child("clusterDomain"), c.ClusterDomain, validation.IsDNS1123Subdomain)
	validateOptionalName(errs, path.Child("ingressDomain"), c.IngressDomain)
	validateIngress(errs, path.Child("ingress"), c.Ingress)
	for i, name := range c.ImagePullSecrets {
		errs.Name(path.Child("imagePullSecrets").Index(i), name, validation.IsDNS1123Subdomain)
	}
	validateNamespaces(errs, path.Child("namespaces"), c.Namespaces)
	validateNamespaces(errs, path.Child("warnNamespaces"), c.WarnNamespaces)
	validateNamespaces(errs, path.Child("operatorNamespaces"), c.OperatorNamespaces)
	validateNamespaces(errs, path.Child("monitoringNamespaces"), c.MonitoringNamespaces)
	validatePeers(errs, path.Child("dashboardPeers"), c.DashboardPeers)
	validatePeers(errs, path.Child("ingressPeers"), c.IngressPeers)
	validatePeers(errs, path.Child("servePeers"), c.ServePeers)
	for i, override := range c.Overrides {
		validateOverride(errs, path.Child("overrides").Index(i), override)
	}
	for i, rule := range c.ExtraRules {
		validateRule(errs, path.Child("extraRules").Index(i), rule)
	}
	return errs.List()
}

func validateImage(errs *validate.Errors, path *field.Path, image string) {
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		errs.Add(field.Invalid(path, image, err.Error()))
	}
}

func validateOptionalName(errs *validate.Errors, path *field.Path, name string) {
	if name != "" {
		errs.Name(path, name, validation.IsDNS1123Subdomain)
	}
}

func validateNamespaces(errs *validate.Errors, path *field.Path, namespaces []string) {
	for i, name := range namespaces {
		errs.Name(path.Index(i), name, validation.IsDNS1123Label)
	}
}

func validateIngress(errs *validate.Errors, path *field.Path, ingress Ingress) {
	validateOptionalName(errs, path.Child("className"), ingress.ClassName)
	validateOptionalName(errs, path.Child("tlsSecretName"), ingress.TLSSecretName)
	errs.Add(apivalidation.ValidateAnnotations(ingress.Annotations, path.Child("annotations"))...)
}

func validateOverride(errs *validate.Errors, path *field.Path, override Override) {
	if len(override.Namespaces) == 0 {
		errs.Add(field.Invalid(path.Child("namespaces"), field.OmitValueType{}, "must name a namespace"))
	}
	validateNamespaces(errs, path.Child("namespaces"), override.Namespaces)
	supported := []Policies{PoliciesStandard, PoliciesMinimal, PoliciesNone}
	if override.NetworkPolicies != "" && !slices.Contains(supported, override.NetworkPolicies) {
		errs.Add(field.NotSupported(path.Child("networkPolicies"), override.NetworkPolicies, supported))
	}
	validatePeers(errs, path.Child("dashboardPeers"), override.DashboardPeers)
}

func validateRule(errs *validate.Errors, path *field.Path, rule Rule) {
	if len(rule.From) == 0 || len(rule.Ports) == 0 {
		errs.Add(field.Invalid(path, field.OmitValueType{}, "needs both from and ports"))
	}
	validatePeers(errs, path.Child("from"), rule.From)
	for i, port := range rule.Ports {
		if port < 1 || port > math.MaxUint16 {
			errs.Add(field.Invalid(path.Child("ports").Index(i), port, "must be from 1 to 65535"))
		}
	}
}

func validatePeers(errs *validate.Errors, path *field.Path, peers []networkingv1.NetworkPolicyPeer) {
	for i, peer := range peers {
		validatePeer(errs, path.Index(i), peer)
	}
}

func validatePeer(errs *validate.Errors, path *field.Path, peer networkingv1.NetworkPolicyPeer) {
	hasSelector := peer.PodSelector != nil || peer.NamespaceSelector != nil
	hasBlock := peer.IPBlock != nil
	if hasSelector == hasBlock {
		errs.Add(field.Invalid(path, field.OmitValueType{}, "needs either ipBlock, or podSelector and/or namespaceSelector"))
	}
	var strict metavalidation.LabelSelectorValidationOptions
	errs.Add(metavalidation.ValidateLabelSelector(peer.PodSelector, strict, path.Child("podSelector"))...)
	errs.Add(metavalidation.ValidateLabelSelector(peer.NamespaceSelector, strict, path.Child("namespaceSelector"))...)
	if !hasBlock {
		return
	}
	errs.Add(validation.IsValidCIDR(path.Child("ipBlock", "cidr"), peer.IPBlock.CIDR)...)
	for i, cidr := range peer.IPBlock.Except {
		errs.Add(validation.IsValidCIDR(path.Child("ipBlock", "except").Index(i), cidr)...)
	}
}
