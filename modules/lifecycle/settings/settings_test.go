package settings

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/config/overlay"
)

// withAgent returns the defaults, and one agent that has the keys.
func withAgent(t *testing.T, keys string) Lifecycle {
	cfg := Default()
	text := "agents: [{name: a, namespace: a, selector: app=a, " + keys + "}]"
	if errs := overlay.Decode(&cfg, []byte(text), nil); len(errs) > 0 {
		t.Fatal(errs)
	}
	return cfg
}

func TestRepairIsOffUntilItIsNamedAndThenHasDefaults(t *testing.T) {
	if repair := withAgent(t, "").Agents[0].Repair; repair != nil {
		t.Errorf("without the key, repair is %+v", repair)
	}
	repair := withAgent(t, "repair: {}").Agents[0].Repair
	if repair.After.Duration != 2*time.Minute || repair.Restarts != 2 || repair.Condition != "" {
		t.Errorf("with the key, repair is %+v", repair)
	}
}

func TestAnUnsafeSettingIsNamedByItsPath(t *testing.T) {
	for keys, want := range map[string]string{
		"devices: [cpu]":                             "devices[0]",
		"evictRequesting: [nvidia.com/gpu]":          "evictRequesting",
		"startupTaint: node.kubernetes.io/not-ready": "startupTaint",
		"startupTaint: 'a:NoSchedule'":               "startupTaint",
		"repair: {restarts: 0}":                      "repair.restarts",
		"repair: {after: 0s}":                        "repair.after",
		"repair: {condition: Ready}":                 "repair.condition",

		"repair: {condition: Bad}, nodeConditions: [{type: Bad, status: 'True'}]": "repair.condition",

		"startupTaint: a}, {name: b, namespace: a, selector: app=b, nodeSelector: gpu, startupTaint: a": "startupTaint",
	} {
		errs := withAgent(t, keys).Validate(field.NewPath("lifecycle"))
		if len(errs) == 0 || errs[0].Field != "lifecycle.agents[0]."+want {
			t.Errorf("with %s, the errors are %v", keys, errs)
		}
	}
}
