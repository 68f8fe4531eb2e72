package kubescheduler

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/keelson-io/keelson/modules/scheduler/agenthealth"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
)

// complete turns our plugin on at every extension point, since with only some it
// would break its promise. A profile written for Katalyst names three.
func complete(profile *configv1.KubeSchedulerProfile, path *field.Path) (errs field.ErrorList) {
	ours := configv1.Plugin{Name: numa.TopologyMatchName}
	known := plugins.NewInTreeRegistry()
	isOurs := func(p configv1.Plugin) bool { return p.Name == ours.Name }
	for point, value := range reflect.ValueOf(profile.Plugins).Elem().Fields() {
		set := value.Addr().Interface().(*configv1.PluginSet)
		at := path.Child("plugins", jsonName(point))
		for i, plugin := range set.Enabled {
			if isOurs(plugin) && plugin.Weight != nil {
				ours.Weight = plugin.Weight
			} else if !isOurs(plugin) && plugin.Name != agenthealth.Name && known[plugin.Name] == nil {
				errs = append(errs, field.Invalid(at.Child("enabled").Index(i).Child("name"), plugin.Name,
					"no such plugin; keelson has kube-scheduler's own, "+agenthealth.Name+" and "+ours.Name))
			}
		}
		if i := slices.IndexFunc(set.Disabled, isOurs); i >= 0 && set != &profile.Plugins.Score {
			errs = append(errs, field.Forbidden(at.Child("disabled").Index(i), ours.Name+" can be disabled only for score"))
		}
		if i := slices.IndexFunc(set.Disabled, isGangScheduling); i >= 0 {
			errs = append(errs, field.Forbidden(at.Child("disabled").Index(i), "without "+names.GangScheduling+", a gang would be bound in part"))
		}
		// "*" disables what multiPoint would enable, so the plugin is then named at this extension point too.
		set.Enabled = slices.DeleteFunc(set.Enabled, isOurs)
		if usedByPlugin(profile.Plugins, set) && slices.ContainsFunc(set.Disabled, isAll) {
			set.Enabled = append(set.Enabled, ours)
		}
	}
	profile.Plugins.MultiPoint.Enabled = append(profile.Plugins.MultiPoint.Enabled, ours)
	if multiPoint := &profile.Plugins.MultiPoint; !slices.ContainsFunc(multiPoint.Enabled, isGangScheduling) {
		multiPoint.Enabled = append(multiPoint.Enabled, configv1.Plugin{Name: names.GangScheduling})
	}
	preferHealthyNodes(&profile.Plugins.MultiPoint)

	if sort := &profile.Plugins.QueueSort; len(sort.Enabled) == 0 {
		*sort = configv1.PluginSet{Enabled: []configv1.Plugin{{Name: batchSortName}}, Disabled: []configv1.Plugin{{Name: "*"}}}
	}
	// Default constraints would cost a watch on every Service and ReplicaSet, and stop batching.
	if !slices.ContainsFunc(profile.PluginConfig, func(c configv1.PluginConfig) bool { return c.Name == names.PodTopologySpread }) {
		profile.PluginConfig = append(profile.PluginConfig, configv1.PluginConfig{
			Name: names.PodTopologySpread, Args: runtime.RawExtension{Raw: []byte(`{"defaultingType":"List"}`)},
		})
	}
	return errs
}

// preferHealthyNodes enables that plugin as a default one is: unless the profile has enabled or disabled it.
func preferHealthyNodes(multiPoint *configv1.PluginSet) {
	named := func(p configv1.Plugin) bool { return p.Name == agenthealth.Name || isAll(p) }
	if !slices.ContainsFunc(slices.Concat(multiPoint.Enabled, multiPoint.Disabled), named) {
		multiPoint.Enabled = append(multiPoint.Enabled, configv1.Plugin{Name: agenthealth.Name, Weight: new(int32(agenthealth.Weight))})
	}
}

func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

func isGangScheduling(p configv1.Plugin) bool { return p.Name == names.GangScheduling }

func isAll(p configv1.Plugin) bool { return p.Name == "*" }

func usedByPlugin(all *configv1.Plugins, set *configv1.PluginSet) bool {
	return slices.Contains([]*configv1.PluginSet{&all.PreFilter, &all.Filter, &all.PreScore, &all.Score, &all.Reserve, &all.PreBind}, set)
}
