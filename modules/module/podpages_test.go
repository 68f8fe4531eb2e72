package module

import (
	"math/rand"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/keelson-io/keelson/modules/platform/informers"
)

func TestAPageGivesThePodsThatTheUsualDecoderAndTrimmingWould(t *testing.T) {
	random := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), scheme.Codecs).NilChance(0.2).NumElements(1, 3)
	list := &corev1.PodList{ListMeta: metav1.ListMeta{Continue: "more"}, Items: make([]corev1.Pod, 30)}
	for i := range list.Items {
		random.Fill(&list.Items[i])
		if i%3 == 0 {
			list.Items[i].Spec.NodeName = ""
			// No container has a status before its pod is bound.
			list.Items[i].Status.InitContainerStatuses = nil
			list.Items[i].Status.ContainerStatuses = nil
		}
		if i%5 == 4 {
			list.Items[i] = list.Items[i-1]
			list.Items[i].Name = "replica"
		}
	}
	codec := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	body, err := runtime.Encode(scheme.Codecs.EncoderForVersion(codec, corev1.SchemeGroupVersion), list)
	if err != nil {
		t.Fatal(err)
	}

	want := &corev1.PodList{}
	if err := runtime.DecodeInto(codec, body, want); err != nil {
		t.Fatal(err)
	}
	for i := range want.Items {
		want.Items[i].ManagedFields = nil
		new(informers.PodTrimmer).Trim(&want.Items[i])
	}
	page, err := splitPodList(body)
	if err != nil || page.Continue != "more" {
		t.Fatalf("the page continues at %q, with the error %v", page.Continue, err)
	}
	var got []corev1.Pod
	if err := page.each(&informers.PodTrimmer{}, func(pod *corev1.Pod) { got = append(got, *pod) }); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want.Items, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	for _, broken := range [][]byte{body[:len(body)/2], []byte(`{"kind":"PodList"}`)} {
		if _, err := splitPodList(broken); err == nil {
			t.Errorf("%.20q is taken for a list", broken)
		}
	}
}
