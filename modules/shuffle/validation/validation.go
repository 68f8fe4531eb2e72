// Package validation checks the spec of a RemoteShuffleService. It does no I/O.
package validation

import (
	"cmp"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

const (
	// maxNameLength leaves room in a label for the servers' prefix and a revision hash.
	maxNameLength = 33
	maxServers    = 1000
)

// Role is the part of the spec that coordinators and servers have in common.
type Role struct {
	*v1alpha1.RoleConfig
	Path *field.Path
}

// Roles returns the coordinators' role and the servers'.
func Roles(rss *v1alpha1.RemoteShuffleService) []Role {
	return []Role{
		{RoleConfig: &rss.Spec.Coordinator.RoleConfig, Path: coordinatorPath()},
		{RoleConfig: &rss.Spec.ShuffleServer.RoleConfig, Path: serverPath()},
	}
}

func coordinatorPath() *field.Path { return field.NewPath("spec", "coordinator") }

func serverPath() *field.Path { return field.NewPath("spec", "shuffleServer") }

// Validate returns every error in the name and the spec.
func Validate(rss *v1alpha1.RemoteShuffleService) field.ErrorList {
	var v validator
	if len(rss.Name) > maxNameLength || strings.Contains(rss.Name, ".") {
		v.invalid(field.NewPath("metadata", "name"), rss.Name, fmt.Sprintf(
			"must have at most %d characters and no dots, as Services and labels are named after it", maxNameLength))
	}
	configMap := rss.Spec.ConfigMapName
	v.check(field.NewPath("spec", "configMapName"), configMap, utilvalidation.IsDNS1123Subdomain(configMap))
	for _, role := range Roles(rss) {
		v.role(role)
		v.volumes(role)
	}
	v.coordinator(coordinatorPath(), &rss.Spec.Coordinator)
	v.server(serverPath(), &rss.Spec.ShuffleServer)
	return v.errs
}

// ValidateImmutable refuses changes to the fields that a StatefulSet cannot change.
func ValidateImmutable(rss, old *v1alpha1.RemoteShuffleService) field.ErrorList {
	after, before := &rss.Spec.ShuffleServer, &old.Spec.ShuffleServer
	policyErrs := apivalidation.ValidateImmutableField(
		podManagementPolicy(after), podManagementPolicy(before), serverPath().Child("podManagementPolicy"))
	claimErrs := apivalidation.ValidateImmutableField(
		after.VolumeClaimTemplates, before.VolumeClaimTemplates, serverPath().Child("volumeClaimTemplates"))
	return append(policyErrs, claimErrs...)
}

func podManagementPolicy(c *v1alpha1.ShuffleServerConfig) appsv1.PodManagementPolicyType {
	return cmp.Or(c.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
}

// validator collects errors.
type validator struct{ errs field.ErrorList }

func (v *validator) add(errs ...*field.Error) { v.errs = append(v.errs, errs...) }

func (v *validator) invalid(path *field.Path, value any, detail string) {
	v.add(field.Invalid(path, value, detail))
}

// check takes the result of one of Kubernetes' own Is... functions.
func (v *validator) check(path *field.Path, value any, details []string) {
	if len(details) > 0 {
		v.invalid(path, value, strings.Join(details, "; "))
	}
}

func (v *validator) port(path *field.Path, port int32) {
	v.check(path, port, utilvalidation.IsValidPortNum(int(port)))
}
