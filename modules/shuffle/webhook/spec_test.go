package webhook

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
)

func validatorOn(api client.Client) *specValidator {
	return newSpecValidator(clients.Cached{Client: api}, clients.Live{Reader: api})
}

// encode returns a service as JSON. The port 12345 and the quantity 7Gi turn into values that cannot be decoded.
func encode(t *testing.T, spec string) []byte {
	data, err := json.Marshal(shuffletest.Service(t, spec))
	if err != nil {
		t.Fatal(err)
	}
	return []byte(strings.NewReplacer("12345", "1999619996199", "7Gi", "1e0.5").Replace(string(data)))
}

func TestAnUpdateIsRefusedOnlyForTheErrorsThatItAdds(t *testing.T) {
	const (
		samePorts = "coordinator: {httpPort: 19997}\n"
		hugePort  = "coordinator: {ports: [{containerPort: 12345}]}\n"
	)
	claim := func(size string) string {
		return "shuffleServer: {volumeClaimTemplates: [{volumeNameTemplate: a, spec: {resources: {requests: {storage: " + size + "}}}}]}"
	}
	for name, tc := range map[string]struct {
		stored, updated string
		allowed         bool
	}{
		"another edit beside an invalid field": {stored: samePorts, updated: samePorts + "shuffleServer: {replicas: 5}", allowed: true},
		"a second invalid field":               {stored: samePorts, updated: samePorts + "shuffleServer: {replicas: -5}"},
		"an immutable field":                   {stored: samePorts, updated: samePorts + "shuffleServer: {podManagementPolicy: Parallel}"},

		"a first undecodable field":                {stored: "{}", updated: hugePort},
		"a second undecodable field":               {stored: hugePort, updated: hugePort + "shuffleServer: {rpcPort: 12345}"},
		"the correction of an undecodable field":   {stored: hugePort, updated: "{}", allowed: true},
		"another edit beside an undecodable field": {stored: hugePort, updated: hugePort + "shuffleServer: {replicas: 5}", allowed: true},

		"the correction of an undecodable claim":         {stored: claim("7Gi"), updated: claim("1Gi"), allowed: true},
		"a change of a claim beside an undecodable port": {stored: hugePort + claim("1Gi"), updated: hugePort + claim("2Gi")},
	} {
		t.Run(name, func(t *testing.T) {
			req := admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{Operation: admissionv1.Update}}
			req.OldObject.Raw = encode(t, tc.stored)
			req.Object.Raw = encode(t, tc.updated)
			response := validatorOn(fake.NewFakeClient()).Handle(t.Context(), req)
			shuffletest.Expect(t, fmt.Sprint("whether it is allowed: ", response.Result), response.Allowed, tc.allowed)
		})
	}
}

func TestAConfigMapThatLosesItsScriptIsWarnedOf(t *testing.T) {
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "conf"}, Data: map[string]string{"rss-env.sh": ""}}
	api := fake.NewFakeClient(configMap)
	v := validatorOn(api)
	key := client.ObjectKeyFromObject(configMap)
	shuffletest.Expect(t, "the warning with the script", v.lacksEnvScript(t.Context(), key), false)

	configMap.Data = nil
	shuffletest.Expect(t, "the update's error", api.Update(t.Context(), configMap), nil)
	shuffletest.Expect(t, "the warning without it", v.lacksEnvScript(t.Context(), key), true)
}
