package kubescheduler

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubewharf/katalyst-api/pkg/consts"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"

	"github.com/keelson-io/keelson/config/overlay"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

func TestBadProfilesAreNamedByPath(t *testing.T) {
	for profiles, want := range map[string]string{
		`[{schedulerNam: a}]`: "profiles[0].schedulerNam: Forbidden: unknown field",
		`[{plugins: {filter: {enabled: [{name: QoSAwareNodeResourcesFit}]}}}]`:                                         "profiles[0].plugins.filter.enabled[0].name",
		`[{plugins: {reserve: {disabled: [{name: NodeResourceTopology}]}}}]`:                                           "profiles[0].plugins.reserve.disabled[0]",
		`[{pluginConfig: [{name: NodeResourceTopology, args: {scoringStrategy: {type: Tidy}}}]}]`:                      "profiles[0].pluginConfig[0].args.scoringStrategy.type",
		`[{pluginConfig: [{name: NodeResourcesFit, args: {strategy: a}}]}]`:                                            `unknown field "strategy"`,
		`[{plugins: {filter: {disabled: [{name: NodeResourcesFit}]}}}]`:                                                "profiles[0].plugins: Forbidden: NodeResourcesFit must stay",
		`[{plugins: {preFilter: {disabled: [{name: "*"}]}}}]`:                                                          "NodeResourcesFit must stay",
		`[{plugins: {multiPoint: {disabled: [{name: NodeResourcesFit}]}}}]`:                                            "NodeResourcesFit must stay",
		`[{percentageOfNodesToScore: 101}]`:                                                                            "modules.scheduler.profiles[0].percentageOfNodesToScore",
		`[{schedulerName: a}, {schedulerName: a}]`:                                                                     "profiles[1].schedulerName: Duplicate",
		`[{}, {schedulerName: b, pluginConfig: [{name: NodeResourceTopology, args: {resourcePluginPolicy: native}}]}]`: "may differ only in scoringStrategy",
	} {
		cfg := settings.Default()
		if errs := overlay.Decode(&cfg.Profiles, []byte(profiles), nil); len(errs) > 0 {
			t.Fatal(errs)
		}
		_, err := NewProfiles(cfg)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", profiles, err, want)
		}
	}
}

func TestNodeResourcesFitLeavesReclaimedResourcesToThePlugin(t *testing.T) {
	for _, profiles := range []string{
		`[]`,
		`[{plugins: {score: {disabled: [{name: NodeResourcesFit}]}},
		   pluginConfig: [{name: NodeResourcesFit, args: {ignoredResourceGroups: [resource.katalyst.kubewharf.io]}}]}]`,
	} {
		cfg := settings.Default()
		if errs := overlay.Decode(&cfg.Profiles, []byte(strings.ReplaceAll(profiles, "\t", "")), nil); len(errs) > 0 {
			t.Fatal(errs)
		}
		loaded, err := NewProfiles(cfg)
		if err != nil {
			t.Fatal(err)
		}
		internal, err := internalize(loaded.versioned)
		if err != nil {
			t.Fatal(err)
		}
		var ignored []string
		for _, entry := range internal.Profiles[0].PluginConfig {
			if args, ok := entry.Args.(*schedulerconfig.NodeResourcesFitArgs); ok {
				ignored = args.IgnoredResources
			}
		}
		want := []string{string(consts.ReclaimedResourceMilliCPU), string(consts.ReclaimedResourceMemory)}
		if !slices.Equal(ignored, want) {
			t.Errorf("with %s, NodeResourcesFit ignores %v, want %v", profiles, ignored, want)
		}
	}
}
