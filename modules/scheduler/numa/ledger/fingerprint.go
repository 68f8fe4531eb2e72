package ledger

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/types"
)

// Exporters compute fingerprints with github.com/k8stopologyawareschedwg/podfingerprint, and a test compares
// ours with that library's. The library hashes every name again for each set of pods. The ledger
// tries many sets for each report, so it hashes a name once and keeps the result.

func nameHash(namespace, name string) uint64 {
	digest := xxhash.NewWithSeed(xxhash.Sum64String(namespace))
	_, _ = digest.WriteString(name) // It never fails.
	return digest.Sum64()
}

// fingerprint sorts nameHashes in place.
func fingerprint(nameHashes []uint64) string {
	slices.Sort(nameHashes)
	data := make([]byte, 0, 8*len(nameHashes))
	for _, hash := range nameHashes {
		data = binary.LittleEndian.AppendUint64(data, hash)
	}
	return fmt.Sprintf("pfp0v001%016x", xxhash.Sum64(data))
}

// Fingerprint is what a NodeResourceTopology exporter reports for a set of pods.
func Fingerprint(pods []types.NamespacedName) string {
	hashes := make([]uint64, len(pods))
	for i, pod := range pods {
		hashes[i] = nameHash(pod.Namespace, pod.Name)
	}
	return fingerprint(hashes)
}

// matchesFingerprint reports whether the latest report is of exactly these pods.
func (n *node) matchesFingerprint(pods []*podRecord) bool {
	hashes := make([]uint64, 0, len(pods))
	for _, p := range pods {
		if !n.report.ExclusiveOnly || n.visibleInReports(p) {
			hashes = append(hashes, p.nameHash)
		}
	}
	// The kubelet lists a pod just before it admits it, so a fingerprint
	// can include a pod whose usage the report does not show yet.
	return fingerprint(hashes) == n.report.Fingerprint && n.report.covers(pods)
}
