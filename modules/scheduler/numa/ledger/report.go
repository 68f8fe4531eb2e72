package ledger

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// Report is a node's topology at some unknown moment in the past.
type Report struct {
	Machine *kubelet.Machine
	Used    kubelet.Usage
	// Consumers is what each pod uses. It is nil if this kind of report does not say.
	Consumers map[types.UID]kubelet.Usage
	// Fingerprint digests the names of the node's pods, if the exporter gives one.
	Fingerprint string
	// ExclusiveOnly says that the fingerprint covers only pods with aligned resources.
	ExclusiveOnly bool
}

func nameHash(namespace, name string) uint64 {
	digest := xxhash.NewWithSeed(xxhash.Sum64String(namespace))
	_, _ = digest.WriteString(name)
	return digest.Sum64()
}

// Fingerprint digests a set of pods as NodeResourceTopology exporters do.
func Fingerprint(pods []types.NamespacedName) string {
	hashes := make([]uint64, len(pods))
	for i, pod := range pods {
		hashes[i] = nameHash(pod.Namespace, pod.Name)
	}
	return fingerprint(hashes)
}

func fingerprint(hashes []uint64) string {
	slices.Sort(hashes)
	data := make([]byte, 0, 8*len(hashes))
	for _, hash := range hashes {
		data = binary.LittleEndian.AppendUint64(data, hash)
	}
	return fmt.Sprintf("pfp0v001%016x", xxhash.Sum64(data))
}
