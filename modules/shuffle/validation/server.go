package validation

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

func (v *validator) server(at *field.Path, c *v1alpha1.ShuffleServerConfig) {
	v.upgradeStrategy(at.Child("upgradeStrategy"), c.UpgradeStrategy)
	policies := []appsv1.PodManagementPolicyType{appsv1.OrderedReadyPodManagement, appsv1.ParallelPodManagement}
	if !slices.Contains(policies, podManagementPolicy(c)) {
		v.add(field.NotSupported(at.Child("podManagementPolicy"), c.PodManagementPolicy, policies))
	}
	for i, claim := range c.VolumeClaimTemplates {
		name := claim.VolumeNameTemplate
		v.check(at.Child("volumeClaimTemplates").Index(i).Child("volumeNameTemplate"), name, utilvalidation.IsDNS1123Label(name))
	}
	if c.Autoscaled() {
		v.autoscaler(at.Child("autoscaler", "hpaSpec"), c.Autoscaler.HPASpec)
	}
}

func (v *validator) upgradeStrategy(at *field.Path, strategy v1alpha1.UpgradeStrategy) {
	switch strategy.Type {
	case v1alpha1.FullUpgrade, v1alpha1.FullRestart:
		// These take no parameters.
	case v1alpha1.PartitionUpgrade:
		if partition := ptr.Deref(strategy.Partition, 0); partition <= 0 {
			v.invalid(at.Child("partition"), partition, "must be above 0 for PartitionUpgrade")
		}
	case v1alpha1.SpecificUpgrade:
		if len(strategy.SpecificNames) == 0 {
			v.invalid(at.Child("specificNames"), strategy.SpecificNames, "must name a pod for SpecificUpgrade")
		}
	default:
		v.add(field.NotSupported(at.Child("type"), strategy.Type, []v1alpha1.UpgradeStrategyType{
			v1alpha1.FullUpgrade, v1alpha1.PartitionUpgrade, v1alpha1.SpecificUpgrade, v1alpha1.FullRestart,
		}))
	}
}

func (v *validator) autoscaler(at *field.Path, spec v1alpha1.HPASpec) {
	minReplicas := ptr.Deref(spec.MinReplicas, 1)
	if minReplicas < 1 {
		v.invalid(at.Child("minReplicas"), minReplicas, "must be at least 1")
	}
	if spec.MaxReplicas < minReplicas || spec.MaxReplicas > maxServers {
		v.invalid(at.Child("maxReplicas"), spec.MaxReplicas,
			fmt.Sprintf("must be from minReplicas (%d) to %d", minReplicas, maxServers))
	}
}
