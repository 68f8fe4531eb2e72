package shuffle

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// recordAnnotation is on the file's ConfigMap, so that it changes in one write with the file.
	recordAnnotation = "keelson.io/exclusions"
	// maxEntries keeps a wild number from a coordinator from padding the file past what a ConfigMap holds.
	maxEntries = 20_000
)

// exclusionRecord describes the latest version of the exclusion file.
//
// A coordinator does not say which version it has read, only how many entries that had. So each version
// gets a number of entries that no version still on its way to a coordinator has. Where the servers'
// IDs alone would repeat a number, padding lines make up the rest.
type exclusionRecord struct {
	Entries int `json:"entries"`
	// Highest is the most entries of any version that a coordinator may hold, or have yet to read.
	Highest int              `json:"highest"`
	Written metav1.MicroTime `json:"written"`
}

// exclusionFile is the file as it is stored.
type exclusionFile struct {
	configMap        *corev1.ConfigMap // nil if absent
	ourIDs, usersIDs sets.Set[string]
	record           exclusionRecord
	// intact says that the file is as its record describes it.
	intact bool
}

func readExclusions(configMap *corev1.ConfigMap, key string) exclusionFile {
	block, users := splitExclusions(configMap.Data[key])
	file := exclusionFile{configMap: configMap, ourIDs: withoutPadding(block), usersIDs: entriesOf(strings.Join(users, "\n"))}
	err := json.Unmarshal([]byte(configMap.Annotations[recordAnnotation]), &file.record)
	file.intact = err == nil && len(entriesOf(configMap.Data[key])) == file.record.Entries
	return file
}

// readBy reports whether the coordinator goes by the latest version of the file.
func (f exclusionFile) readBy(c coordinatorState) bool {
	return f.intact && c.err == nil && c.view.Exclusions == f.record.Entries
}

func (f exclusionFile) readByAll(coordinators coordinatorStates) bool {
	return f.intact && !slices.ContainsFunc(coordinators, func(c coordinatorState) bool { return !f.readBy(c) })
}

// setExclusions edits the ConfigMap so that our block has ids. It leaves one that needs no change exactly as it is.
// It edits every key, since coordinators that have not rolled yet may read a file of another name.
func setExclusions(configMap *corev1.ConfigMap, key string, ids sets.Set[string], coordinators coordinatorStates, now time.Time) {
	if _, exists := configMap.Data[key]; !exists {
		configMap.Data = labels.Merge(configMap.Data, labels.Set{key: ""})
	}
	before := readExclusions(configMap, key)
	caughtUp := before.readByAll(coordinators)
	highest := before.highest(coordinators)
	unpadded, sameIDs, hasBlock := 0, true, false
	for _, text := range configMap.Data {
		block, _ := splitExclusions(text)
		sameIDs = sameIDs && withoutPadding(block).Equal(ids)
		hasBlock = hasBlock || len(block) > 0
		unpadded = max(unpadded, len(entriesOf(withBlock(text, ids, 0))))
	}

	var least int
	switch {
	case len(ids) == 0 && (caughtUp || !hasBlock):
		// At rest the file has only the user's lines.
		least = 0
	case sameIDs && before.intact:
		least = max(unpadded, before.record.Entries)
	case caughtUp && unpadded == before.record.Entries:
		least = unpadded + 1
	case caughtUp:
		least = unpadded
	default:
		least = max(unpadded, highest+1)
	}
	for name, text := range configMap.Data {
		configMap.Data[name] = withBlock(text, ids, least)
	}

	entries := len(entriesOf(configMap.Data[key]))
	if before.intact && entries == before.record.Entries {
		return
	}
	record := exclusionRecord{Entries: entries, Highest: max(highest, entries), Written: metav1.NewMicroTime(now)}
	text, _ := json.Marshal(record) // plain fields always encode
	metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, recordAnnotation, string(text))
}

// highest is the most entries of any version that a coordinator may hold, or have yet to read.
func (f exclusionFile) highest(coordinators coordinatorStates) int {
	if f.readByAll(coordinators) {
		return f.record.Entries
	}
	highest := f.record.Highest
	for _, text := range f.configMap.Data {
		highest = max(highest, len(entriesOf(text)))
	}
	for _, c := range coordinators {
		highest = max(highest, c.view.Exclusions)
	}
	return min(highest, maxEntries)
}
