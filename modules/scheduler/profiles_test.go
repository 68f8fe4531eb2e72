package scheduler

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/e2e/shapes"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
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
		_, err := config.Parse([]byte("{apiVersion: keelson.io/v1alpha1, kind: Configuration, modules: {scheduler: {profiles: "+profiles+"}}}"), Check)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", profiles, err, want)
		}
	}
}

func TestExplainSaysWhyAPodIsNotAligned(t *testing.T) {
	for want, reasons := range map[string][]string{
		"[]": kubelet.Unaligned(shapes.Pod("pod", "2")),
		"[the CPU of container c1 is not aligned, because 500m is not a whole number]": kubelet.Unaligned(shapes.Pod("pod", "2", "500m")),
		"[CPU and memory are not aligned, because the pod is Burstable, not Guaranteed container c0 needs a cpu limit that equals its request]": kubelet.Unaligned(
			shapes.Burstable(shapes.Pod("pod", "2"))),
	} {
		if got := fmt.Sprint(reasons); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
