package shuffle

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func TestABadSpecIsRefusedByField(t *testing.T) {
	expect(t, "faults of a good spec", len(validate(demo(t, "{}"))), 0)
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
		if errs := validate(demo(t, spec)); len(errs) != 1 || errs[0].Field != "spec."+want {
			t.Errorf("%s gives %v, want one fault at %s", spec, errs, want)
		}
	}
	for name, faults := range map[string]int{strings.Repeat("a", 33): 0, strings.Repeat("a", 34): 1, "a.b": 1} {
		rss := demo(t, "{}")
		rss.Name = name
		expect(t, "faults of the name "+name, len(validate(rss)), faults)
	}
}

func TestAStoredFaultBlocksNoOtherEdit(t *testing.T) {
	empty := fake.NewFakeClient()
	for edit, allowed := range map[string]bool{
		"{coordinator: {httpPort: 19997}, shuffleServer: {replicas: 5}}":                   true,
		"{coordinator: {httpPort: 19997}, shuffleServer: {replicas: -5}}":                  false,
		"{coordinator: {httpPort: 19997}, shuffleServer: {podManagementPolicy: Parallel}}": false,
	} {
		req := admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{Operation: admissionv1.Update}}
		req.OldObject.Raw, _ = json.Marshal(demo(t, "coordinator: {httpPort: 19997}"))
		req.Object.Raw, _ = json.Marshal(demo(t, edit))
		expect(t, "whether "+edit+" is allowed", specValidator{cache: empty, live: empty}.Handle(t.Context(), req).Allowed, allowed)
	}
}

func TestAConfigMapThatLosesItsScriptIsWarnedOf(t *testing.T) {
	user := &corev1.ConfigMap{Data: map[string]string{"rss-env.sh": ""}}
	user.Name = "conf"
	api := fake.NewFakeClient(user)
	v, key := specValidator{api, api, lru.New(1)}, client.ObjectKeyFromObject(user)
	expect(t, "the warning with the script", v.hidesScript(t.Context(), key), false)
	user.Data = nil
	expect(t, "the update's error", api.Update(t.Context(), user), nil)
	expect(t, "the warning without it", v.hidesScript(t.Context(), key), true)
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
		if got := fmt.Sprint(warnings(demo(t, spec))); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %q", spec, got, want)
		}
	}
}
