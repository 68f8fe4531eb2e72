package command

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

func TestAPeerIsInNoTopologyDomainThatIsNewToThePod(t *testing.T) {
	node := func(name, zone string, taints ...corev1.Taint) *corev1.Node {
		labels := map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: zone}
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: corev1.NodeSpec{Taints: taints}}
	}
	drained := node("drained", "a", corev1.Taint{Key: corev1.TaintNodeUnschedulable})
	cordoned := node("cordoned", "a")
	cordoned.Spec.Unschedulable = true
	all := []*corev1.Node{
		drained, cordoned, node("same-zone", "a"), node("tainted", "a", corev1.Taint{Key: "gpu"}),
		node("other-zone-1", "b"), node("other-zone-2", "b"), node("alone-in-its-zone", "c"),
	}
	var got []string
	for _, peer := range peersOf(drained, all) {
		got = append(got, peer.Name)
	}
	if want := []string{"same-zone", "alone-in-its-zone"}; !slices.Equal(got, want) {
		t.Errorf("the peers are %v, want %v", got, want)
	}

	for i := range 1000 {
		all = append(all, node(fmt.Sprint("node-", i), "a"))
	}
	if count := len(peersOf(drained, all)); count != maxPeers {
		t.Errorf("a large pool gives %d peers, want %d", count, maxPeers)
	}
}

func TestAReplacementKeepsOnlyTheClaimsThatOutliveAPod(t *testing.T) {
	pod := shapes.Pod("pod", "1")
	pod.Spec.Volumes = []corev1.Volume{
		{Name: "own", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}},
		{Name: "lasting", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}},
	}
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{
		{Name: "own", ResourceClaimTemplateName: new("template")},
		{Name: "lasting", ResourceClaimName: new("claim")},
	}
	spec := replacementOf(pod).Spec
	if len(spec.Volumes) != 1 || spec.Volumes[0].Name != "lasting" || len(spec.ResourceClaims) != 1 || spec.ResourceClaims[0].Name != "lasting" {
		t.Errorf("the replacement has %v and %v", spec.Volumes, spec.ResourceClaims)
	}
	if pod.Spec.Volumes[0].Name != "own" || pod.Spec.ResourceClaims[0].Name != "own" {
		t.Error("the pod itself was changed")
	}
}
