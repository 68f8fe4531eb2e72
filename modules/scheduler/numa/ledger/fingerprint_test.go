package ledger

import (
	"fmt"
	"testing"

	"github.com/k8stopologyawareschedwg/podfingerprint"
	"k8s.io/apimachinery/pkg/types"
)

func podNames(count int) (pods []types.NamespacedName) {
	for i := range count {
		pods = append(pods, types.NamespacedName{Namespace: fmt.Sprint("team-", i%3), Name: fmt.Sprint("app-66bc4d867b-", i)})
	}
	return pods
}

func exportersFingerprint(tb testing.TB, pods []types.NamespacedName) string {
	fp := podfingerprint.NewFingerprint(len(pods))
	for _, pod := range pods {
		if err := fp.Add(pod.Namespace, pod.Name); err != nil {
			tb.Fatal(err)
		}
	}
	return fp.Sign()
}

func TestFingerprintsMatchTheExporters(t *testing.T) {
	for count := range 120 {
		pods := podNames(count)
		if got, want := Fingerprint(pods), exportersFingerprint(t, pods); got != want {
			t.Errorf("the fingerprint of %d pods is %s, want %s", count, got, want)
		}
	}
}

// BenchmarkFingerprint is the cost of trying one set of pods against a report.
func BenchmarkFingerprint(b *testing.B) {
	pods := podNames(50)
	b.Run("kept hashes", func(b *testing.B) {
		var kept []uint64
		for _, pod := range pods {
			kept = append(kept, nameHash(pod.Namespace, pod.Name))
		}
		for b.Loop() {
			fingerprint(append([]uint64(nil), kept...))
		}
	})
	b.Run("library", func(b *testing.B) {
		for b.Loop() {
			exportersFingerprint(b, pods)
		}
	})
}
