package lenient

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
)

// cluster is a RayCluster whose head pod has the given spec.
func cluster(name, podSpec string) string {
	return fmt.Sprintf(`{"apiVersion":"ray.io/v1","kind":"RayCluster","metadata":{"name":%q},
		"spec":{"rayVersion":"2.54.0","headGroupSpec":{"template":{"spec":{%s}}}}}`, name, podSpec)
}

const badCPU = `"resources":{"limits":{"cpu":"1e0.5"}}`

func TestAnObjectLosesOnlyTheFieldsThatCannotBeDecoded(t *testing.T) {
	const quantity = "must be a quantity such as 4Gi, 4G or 500m"
	for name, tc := range map[string]struct {
		podSpec, kept string
		faults        []string
	}{
		"nothing wrong": {podSpec: `"hostname":"a"`, kept: `"hostname":"a"`},
		"a quantity": {
			podSpec: `"resources":{"limits":{"cpu":"1e0.5","memory":"1Gi"}}`,
			kept:    `"resources":{"limits":{"memory":"1Gi"}}`,
			faults:  []string{`resources.limits.cpu: Invalid value: "1e0.5": ` + quantity},
		},
		"a port that overflows, in the second container": {
			podSpec: `"containers":[{"name":"a"},{"name":"b","livenessProbe":{"tcpSocket":{"port":1999619996199}}}]`,
			kept:    `"containers":[{"name":"a"},{"name":"b","livenessProbe":{"tcpSocket":{}}}]`,
			faults:  []string{`containers[1].livenessProbe.tcpSocket.port: Invalid value: "1999619996199": must fit the type int32`},
		},
		"an item of a list, whose neighbours keep their places": {
			podSpec: `"containers":[7,{"name":"b"}]`,
			kept:    `"containers":[{},{"name":"b"}]`,
			faults:  []string{`containers[0]: Invalid value: "7": must fit the type v1.Container`},
		},
		"two faults": {
			podSpec: `"hostname":["a"],"overhead":{"memory":"4GB"},"subdomain":"s"`,
			kept:    `"overhead":{},"subdomain":"s"`,
			faults: []string{
				`hostname: Invalid value: "[\"a\"]": must fit the type string`,
				`overhead.memory: Invalid value: "4GB": ` + quantity,
			},
		},
		"a quantity that would take hours to parse": {
			podSpec: `"overhead":{"cpu":"1e-999999999"}`,
			kept:    `"overhead":{}`,
			faults:  []string{`overhead.cpu: Invalid value: "1e-999999999": ` + quantity},
		},
		"the same between Unicode spaces": {
			podSpec: "\"overhead\":{\"cpu\":\"\u00a01e-999999999\u3000\"}",
			kept:    `"overhead":{}`,
			faults:  []string{`overhead.cpu: Invalid value: "\u00a01e-999999999\u3000": ` + quantity},
		},
		"the same text where it is no quantity": {podSpec: `"hostname":"12e45678"`, kept: `"hostname":"12e45678"`},
	} {
		t.Run(name, func(t *testing.T) {
			got := &rayv1.RayCluster{ObjectMeta: metav1.ObjectMeta{Namespace: "left over"}}
			errs, err := Decode([]byte(cluster("demo", tc.podSpec)), got)
			if err != nil {
				t.Fatal(err)
			}
			var faults []string
			for _, fault := range errs {
				faults = append(faults, strings.TrimPrefix(fault.Error(), "spec.headGroupSpec.template.spec."))
			}
			if diff := cmp.Diff(tc.faults, faults); diff != "" {
				t.Errorf("faults (-want +got):\n%s", diff)
			}
			if (Fault(got) != nil) != (len(tc.faults) > 0) {
				t.Errorf("Fault gives %v", Fault(got))
			}

			want := &rayv1.RayCluster{}
			if err := json.Unmarshal([]byte(cluster("demo", tc.kept)), want); err != nil {
				t.Fatal(err)
			}
			got.Annotations = nil
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("object (-want +got):\n%s", diff)
			}
		})
	}
}

func TestWhatIsNoObjectIsAnError(t *testing.T) {
	for _, data := range []string{"", "[]", "7", `{"spec":`} {
		if _, err := Decode([]byte(data), &rayv1.RayCluster{}); err == nil {
			t.Errorf("%q is decoded", data)
		}
	}
}

func TestAnIncompleteObjectCannotBeStored(t *testing.T) {
	incomplete := &rayv1.RayCluster{}
	if _, err := Decode([]byte(cluster("demo", badCPU)), incomplete); err != nil {
		t.Fatal(err)
	}
	if len(validation.ValidateAnnotations(incomplete.Annotations, nil)) == 0 {
		t.Error("the API server would accept the mark, so a tenant could forge it and an update could drop a field")
	}
}

func TestOneBadItemLeavesTheRestOfAListWhole(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := rayv1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	serializer := Serializer(scheme, rayv1.GroupVersion.WithKind("RayCluster"))
	decoder, err := runtime.NewClientNegotiator(serializer, rayv1.GroupVersion).Decoder(runtime.ContentTypeJSON, nil)
	if err != nil {
		t.Fatal(err)
	}
	obj, err := runtime.Decode(decoder, fmt.Appendf(nil,
		`{"apiVersion":"ray.io/v1","kind":"RayClusterList","metadata":{"resourceVersion":"7","continue":"more"},"items":[%s,%s]}`,
		cluster("bad", badCPU), cluster("good", "")))
	if err != nil {
		t.Fatal(err)
	}
	list := obj.(*rayv1.RayClusterList)
	got := []string{list.ResourceVersion, list.Continue}
	for _, item := range list.Items {
		got = append(got, fmt.Sprint(item.Name, " ", item.Spec.RayVersion, " ", Fault(&item) != nil))
	}
	if diff := cmp.Diff([]string{"7", "more", "bad 2.54.0 true", "good 2.54.0 false"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func FuzzAnyJSONObjectIsDecoded(f *testing.F) {
	f.Add(cluster("demo", badCPU))
	f.Add(cluster("demo", `"containers":[{"ports":[{"containerPort":1e40}]}],"overhead":{"cpu":"9e99999"}`))
	f.Add(`{"metadata":{"creationTimestamp":"2020-01-01t00:00:00z","annotations":{"a":1}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var object map[string]runtime.RawExtension
		isObject := json.Unmarshal([]byte(text), &object) == nil
		if _, err := Decode([]byte(text), &rayv1.RayCluster{}); isObject && err != nil {
			t.Errorf("%s gives %v", text, err)
		}
	})
}

func FuzzTheQuickCheckMissesNoHugeExponent(f *testing.F) {
	for _, text := range []string{`"1e9999"`, `{"a":" +1.5E-0000 "}`, `"e+12345"`, "\"\u0085-.e9999\u3000\"", `"a\"1e9999"`} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if hugeExponent.Match(data) && !hasNumberWithExponent(data) {
			t.Errorf("%q is missed", data)
		}
	})
}
