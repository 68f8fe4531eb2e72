package kubescheduler

import (
	"strings"
	"testing"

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
