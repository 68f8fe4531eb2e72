package kubescheduler

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/kube-scheduler/config/v1"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/config/overlay"
	"github.com/keelson-io/keelson/modules/scheduler/agenthealth"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// DefaultProfile is the schedulerName of a profile that states none.
const DefaultProfile = "keelson"

// Profiles is the scheduler's configuration, ready for use.
type Profiles struct {
	// NUMA holds the arguments that describe nodes, on which all profiles agree.
	NUMA settings.NUMA
	// Scoring has an entry for each profile, by its schedulerName.
	Scoring map[string]settings.ScoringStrategy
	// SpreadByOwner says that a profile spreads pods by their Services and controllers.
	SpreadByOwner bool

	versioned configv1.KubeSchedulerConfiguration
}

// NewProfiles completes the configured profiles with the NUMA plugin and with defaults.
func NewProfiles(cfg settings.Scheduler) (*Profiles, error) {
	profiles, errs := loadProfiles(cfg)
	return profiles, config.Report(errs)
}

// Has reports whether a schedulerName is that of a profile.
func (p *Profiles) Has(schedulerName string) bool {
	_, has := p.Scoring[schedulerName]
	return has
}

// ValidateProfiles refuses profiles that the scheduler would not start with.
func ValidateProfiles(cfg settings.Scheduler) field.ErrorList {
	_, errs := loadProfiles(cfg)
	return errs
}

func loadProfiles(cfg settings.Scheduler) (_ *Profiles, errs field.ErrorList) {
	base := field.NewPath("modules", settings.ModuleName)
	p := &Profiles{Scoring: map[string]settings.ScoringStrategy{}}
	raw := cfg.Profiles
	if len(raw) == 0 {
		raw = []json.RawMessage{[]byte("{}")}
	}
	for i, data := range raw {
		path := base.Child("profiles").Index(i)
		profile := configv1.KubeSchedulerProfile{SchedulerName: new(DefaultProfile), Plugins: &configv1.Plugins{}}
		errs = append(errs, overlay.Decode(&profile, data, path)...)
		args, argErrs := takeArgs(&profile, cfg.NUMA, path)
		errs = slices.Concat(errs, argErrs, complete(&profile, path))
		p.Scoring[*profile.SchedulerName] = args.ScoringStrategy
		args.ScoringStrategy = settings.ScoringStrategy{}
		if i == 0 {
			p.NUMA = args
		} else if !reflect.DeepEqual(p.NUMA, args) {
			errs = append(errs, field.Forbidden(path.Child("pluginConfig"),
				"profiles share the nodes, so their "+numa.TopologyMatchName+" arguments may differ only in scoringStrategy"))
		}
		p.versioned.Profiles = append(p.versioned.Profiles, profile)
	}
	if len(errs) > 0 {
		return nil, errs
	}
	internal, err := internalize(p.versioned)
	if err != nil {
		return nil, field.ErrorList{field.Invalid(base.Child("profiles"), field.OmitValueType{}, err.Error())}
	}
	p.SpreadByOwner = spreadsByOwner(internal)
	for i, profile := range internal.Profiles {
		if !filtersByResources(profile.Plugins) {
			errs = append(errs, field.Forbidden(base.Child("profiles").Index(i).Child("plugins"),
				names.NodeResourcesFit+" must stay enabled for preFilter and filter, as nothing else checks a node's totals"))
		}
	}
	if invalid := validation.ValidateKubeSchedulerConfiguration(internal); invalid != nil {
		for _, err := range invalid.Errors() {
			fieldErr, ok := errors.AsType[*field.Error](err)
			if !ok {
				fieldErr = field.Invalid(field.NewPath("profiles"), field.OmitValueType{}, err.Error())
			}
			fieldErr.Field = base.String() + "." + fieldErr.Field
			errs = append(errs, fieldErr)
		}
	}
	return p, errs
}

// takeArgs lays the profile's arguments for our plugin over the shared ones.
func takeArgs(profile *configv1.KubeSchedulerProfile, shared settings.NUMA, path *field.Path) (_ settings.NUMA, errs field.ErrorList) {
	args := struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		settings.NUMA
	}{NUMA: shared}
	for i, entry := range profile.PluginConfig {
		if entry.Name == numa.TopologyMatchName {
			at := path.Child("pluginConfig").Index(i).Child("args")
			errs = append(errs, overlay.Decode(&args, entry.Args.Raw, at)...)
			errs = append(errs, args.Validate(at)...)
			profile.PluginConfig[i].Args = runtime.RawExtension{}
		}
	}
	return args.NUMA, errs
}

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
