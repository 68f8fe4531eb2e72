package kubescheduler

import (
	"encoding/json"
	"slices"

	configv1 "k8s.io/kube-scheduler/config/v1"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/keelson-io/keelson/modules/scheduler/numa"
)

// internalize goes through kube-scheduler's own strict decoding and defaults. Those
// depend on feature gates, so the result holds only until the gates change.
func internalize(versioned configv1.KubeSchedulerConfiguration) (*schedulerconfig.KubeSchedulerConfiguration, error) {
	versioned.SetGroupVersionKind(configv1.SchemeGroupVersion.WithKind("KubeSchedulerConfiguration"))
	data, err := json.Marshal(versioned)
	if err != nil {
		return nil, err
	}
	decoded, _, err := scheme.Codecs.UniversalDecoder().Decode(data, nil, nil)
	if err != nil {
		return nil, err
	}
	internal := decoded.(*schedulerconfig.KubeSchedulerConfiguration)
	internal.APIVersion = versioned.APIVersion
	ignoreReclaimedResources(internal)
	return internal, nil
}

// ignoreReclaimedResources leaves Katalyst's reclaimed resources to our plugin, which
// finds them in the CustomNodeResource. NodeResourcesFit would find none on any Node.
func ignoreReclaimedResources(cfg *schedulerconfig.KubeSchedulerConfiguration) {
	for _, profile := range cfg.Profiles {
		for _, entry := range profile.PluginConfig {
			args, ok := entry.Args.(*schedulerconfig.NodeResourcesFitArgs)
			if !ok {
				continue
			}
			for _, name := range numa.ReclaimedResources() {
				args.IgnoredResources = append(args.IgnoredResources, string(name))
			}
		}
	}
}

// filtersByResources takes plugins to which the defaults have been added.
func filtersByResources(all *schedulerconfig.Plugins) bool {
	has := func(list []schedulerconfig.Plugin, name string) bool {
		return slices.ContainsFunc(list, func(p schedulerconfig.Plugin) bool { return p.Name == name })
	}
	enabledAt := func(point schedulerconfig.PluginSet) bool {
		disabled := has(point.Disabled, names.NodeResourcesFit) || has(point.Disabled, "*")
		byMultiPoint := has(all.MultiPoint.Enabled, names.NodeResourcesFit) && !disabled
		return byMultiPoint || has(point.Enabled, names.NodeResourcesFit)
	}
	return enabledAt(all.PreFilter) && enabledAt(all.Filter)
}

func spreadsByOwner(cfg *schedulerconfig.KubeSchedulerConfiguration) bool {
	for _, profile := range cfg.Profiles {
		for _, entry := range profile.PluginConfig {
			args, ok := entry.Args.(*schedulerconfig.PodTopologySpreadArgs)
			if ok && (args.DefaultingType == schedulerconfig.SystemDefaulting || len(args.DefaultConstraints) > 0) {
				return true
			}
		}
	}
	return false
}
