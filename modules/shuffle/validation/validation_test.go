package validation

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
)

func TestABadSpecIsRefusedByField(t *testing.T) {
	shuffletest.Expect(t, "errors of a good spec", len(Validate(shuffletest.Service(t, "{}"))), 0)
	for spec, want := range map[string]string{
		"coordinator: {count: 0}":                                                "coordinator.count",
		"shuffleServer: {replicas: -1}":                                          "shuffleServer.replicas",
		"shuffleServer: {rpcPort: 70000}":                                        "shuffleServer.rpcPort",
		"coordinator: {httpPort: 19997}":                                         "coordinator.httpPort",
		"coordinator: {rpcNodePort: [30001, 30002]}":                             "coordinator.httpNodePort",
		"coordinator: {excludeNodesFilePath: /conf/exclude}":                     "coordinator.excludeNodesFilePath",
		`coordinator: {excludeNodesFilePath: ""}`:                                "coordinator.excludeNodesFilePath",
		"shuffleServer: {hostPathMounts: {/mnt/SSD_1: /a}}":                      "shuffleServer.hostPathMounts[/mnt/SSD_1]",
		"shuffleServer: {hostPathMounts: {/a-b: /a, /a/b: /b}}":                  "shuffleServer.hostPathMounts[/a/b]",
		"shuffleServer: {hostPathMounts: {/a: '/a,/etc'}}":                       "shuffleServer.hostPathMounts[/a]",
		"shuffleServer: {logHostPath: /logs}":                                    "shuffleServer.logHostPath",
		"shuffleServer: {labels: {keelson.io/released: drained}}":                "shuffleServer",
		"shuffleServer: {upgradeStrategy: {type: PartitionUpgrade}}":             "shuffleServer.upgradeStrategy.partition",
		"shuffleServer: {upgradeStrategy: {type: SpecificUpgrade}}":              "shuffleServer.upgradeStrategy.specificNames",
		"shuffleServer: {podManagementPolicy: Eager}":                            "shuffleServer.podManagementPolicy",
		"shuffleServer: {autoscaler: {enable: true, hpaSpec: {maxReplicas: 0}}}": "shuffleServer.autoscaler.hpaSpec.maxReplicas",
	} {
		if errs := Validate(shuffletest.Service(t, spec)); len(errs) != 1 || errs[0].Field != "spec."+want {
			t.Errorf("%s gives %v, want one error at %s", spec, errs, want)
		}
	}
	for name, want := range map[string]int{strings.Repeat("a", 33): 0, strings.Repeat("a", 34): 1, "a.b": 1} {
		rss := shuffletest.Service(t, "{}")
		rss.Name = name
		shuffletest.Expect(t, "errors of the name "+name, len(Validate(rss)), want)
	}
}

func TestWhatIsIgnoredOrUnwiseDrawsAWarning(t *testing.T) {
	for spec, want := range map[string]string{
		"{}":                         "[]",
		"coordinator: {replicas: 2}": "raise count",
		"{coordinator: {hostNetwork: true}, shuffleServer: {hostNetwork: true}}": "cannot share a node",
		"coordinator: {autoscaler: {enable: true}}":                              "autoscaler is ignored",
		"shuffleServer: {rpcNodePort: 30001}":                                    "are ignored",
		"shuffleServer: {parameters: {a: b}}":                                    "spec.shuffleServer.parameters is ignored",
	} {
		if got := fmt.Sprint(Warnings(shuffletest.Service(t, spec))); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %q", spec, got, want)
		}
	}
}
