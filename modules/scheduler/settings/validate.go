package settings

import (
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/config/validate"
)

// Validate checks the plugin's arguments, which a profile can also hold.
func (n NUMA) Validate(path *field.Path) field.ErrorList {
	errs := &validate.Errors{}
	errs.OneOf(path.Child("resourcePluginPolicy"), n.ResourcePluginPolicy, PolicyDynamic, PolicyNative)
	validate.Require(errs, len(n.AlignedResources) > 0, path.Child("alignedResources"), n.AlignedResources, "must name a resource")
	for i, name := range n.AlignedResources {
		errs.Name(path.Child("alignedResources").Index(i), string(name), validation.IsQualifiedName)
	}
	scoring := path.Child("scoringStrategy")
	errs.OneOf(scoring.Child("type"), n.ScoringStrategy.Type, LeastAllocated, MostAllocated, BalancedAllocation, LeastNUMANodes)
	for i, r := range n.ScoringStrategy.Resources {
		at := scoring.Child("resources").Index(i)
		errs.Name(at.Child("name"), string(r.Name), validation.IsQualifiedName)
		validate.Require(errs, r.Weight >= 0 && r.Weight <= 100, at.Child("weight"), r.Weight, "must be from 0 to 100")
	}
	for i, name := range n.ZonedDevices {
		errs.Name(path.Child("zonedDevices").Index(i), string(name), validation.IsQualifiedName)
	}
	errs.Selector(path.Child("unconstrainedNodes"), n.UnconstrainedNodes)
	for i, k := range n.Kubelets {
		at := path.Child("kubelets").Index(i)
		errs.Selector(at.Child("nodeSelector"), k.NodeSelector)
		if k.CPUManagerPolicy != "" {
			errs.OneOf(at.Child("cpuManagerPolicy"), k.CPUManagerPolicy, "static", "none")
		}
		if k.MemoryManagerPolicy != "" {
			errs.OneOf(at.Child("memoryManagerPolicy"), k.MemoryManagerPolicy, "Static", "None")
		}
		inRange := k.ThreadsPerCore >= 1 && k.ThreadsPerCore <= 8
		notNeeded := k.ThreadsPerCore == 0 && !k.FullPCPUsOnly
		validate.Require(errs, inRange || notNeeded,
			at.Child("threadsPerCore"), k.ThreadsPerCore, "must be from 1 to 8; fullPCPUsOnly needs it")
	}
	return errs.List()
}

// Validate checks the settings whether or not they are enabled.
func (s ScaleUp) Validate(path *field.Path) field.ErrorList {
	errs := &validate.Errors{}
	inRange := s.MaxPlaceholders >= 1 && s.MaxPlaceholders <= 100
	validate.Require(errs, inRange, path.Child("maxPlaceholders"), s.MaxPlaceholders, "must be from 1 to 100")
	errs.AtLeast(path.Child("after"), s.After, 0)
	errs.AtLeast(path.Child("timeout"), s.Timeout, time.Second)
	return errs.List()
}
