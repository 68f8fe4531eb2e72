package kubescheduler

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/config/overlay"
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
