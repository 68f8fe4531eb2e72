// Package exclusion reads and edits the file of servers that coordinators must not assign to jobs. It does no I/O.
//
// A coordinator does not say which version of the file it has read, only how many entries that version had. So each
// version gets a number of entries that no version still on its way to a coordinator has. Where the servers' IDs
// alone would repeat a number, padding lines make up the difference.
package exclusion

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/shuffle/observed"
)

const (
	// recordAnnotation is on the file's ConfigMap, so that the record changes in the same write as the file.
	recordAnnotation = "keelson.io/exclusions"
	// maxEntries keeps an absurd count from a coordinator from padding the file beyond what a ConfigMap holds.
	maxEntries = 20_000
)

// Record describes the latest version of the file.
type Record struct {
	// Entries is the number of entries in the latest version, padding included.
	Entries int `json:"entries"`
	// Highest is the most entries of any version that a coordinator may hold, or may have yet to read.
	Highest int `json:"highest"`
	// Written is when the latest version was written.
	Written metav1.MicroTime `json:"written"`
}

// File is the exclusion file as it is stored. The zero value stands for a missing ConfigMap.
type File struct {
	ConfigMap *corev1.ConfigMap
	// DrainingIDs are the servers in keelson's block of the file.
	DrainingIDs sets.Set[string]
	// UserIDs are the entries outside that block.
	UserIDs sets.Set[string]
	Record  Record
	// MatchesRecord is false if the record is missing, or if an edit by someone else changed the number of entries.
	MatchesRecord bool
}

// Read parses the file that a ConfigMap holds under key.
func Read(configMap *corev1.ConfigMap, key string) File {
	text := configMap.Data[key]
	block, userLines := split(text)
	file := File{
		ConfigMap:   configMap,
		DrainingIDs: withoutPadding(block),
		UserIDs:     entriesOf(strings.Join(userLines, "\n")),
	}
	err := json.Unmarshal([]byte(configMap.Annotations[recordAnnotation]), &file.Record)
	file.MatchesRecord = err == nil && len(entriesOf(text)) == file.Record.Entries
	return file
}

// ReadBy reports whether the coordinator has read the latest version of the file.
func (f File) ReadBy(c observed.Coordinator) bool {
	return f.MatchesRecord && c.PollErr == nil && c.View.Exclusions == f.Record.Entries
}

// ReadByAll reports whether every coordinator has read the latest version of the file.
func (f File) ReadByAll(coordinators observed.Coordinators) bool {
	return f.MatchesRecord && !slices.ContainsFunc(coordinators, func(c observed.Coordinator) bool { return !f.ReadBy(c) })
}

// Set edits the ConfigMap so that keelson's block lists ids. A ConfigMap that needs no change stays exactly as it is.
// Set edits every key, because coordinators that have not rolled yet may read a file of another name.
func Set(configMap *corev1.ConfigMap, key string, ids sets.Set[string], coordinators observed.Coordinators, now time.Time) {
	if _, exists := configMap.Data[key]; !exists {
		configMap.Data = labels.Merge(configMap.Data, labels.Set{key: ""})
	}
	before := Read(configMap, key)
	highest := before.highestInUse(coordinators)
	minEntries := before.minEntriesFor(ids, before.ReadByAll(coordinators), highest)
	for name, text := range configMap.Data {
		configMap.Data[name] = withBlock(text, ids, minEntries)
	}

	entries := len(entriesOf(configMap.Data[key]))
	if before.MatchesRecord && entries == before.Record.Entries {
		return
	}
	record := Record{Entries: entries, Highest: max(highest, entries), Written: metav1.NewMicroTime(now)}
	encoded, _ := json.Marshal(record) // Plain fields always encode.
	metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, recordAnnotation, string(encoded))
}

// minEntriesFor chooses the number of entries to which the next version is padded.
func (f File) minEntriesFor(ids sets.Set[string], readByAll bool, highest int) int {
	unpadded := 0
	sameIDs := true
	hasBlock := false
	for _, text := range f.ConfigMap.Data {
		block, _ := split(text)
		sameIDs = sameIDs && withoutPadding(block).Equal(ids)
		hasBlock = hasBlock || len(block) > 0
		unpadded = max(unpadded, len(entriesOf(withBlock(text, ids, 0))))
	}
	switch {
	case len(ids) == 0 && (readByAll || !hasBlock):
		// With no drain under way, the file has only the user's lines.
		return 0
	case sameIDs && f.MatchesRecord:
		// Nothing has changed, so this stays the same version.
		return max(unpadded, f.Record.Entries)
	case readByAll && unpadded == f.Record.Entries:
		// Only the current version is in use, and the next one would have the same count.
		return unpadded + 1
	case readByAll:
		return unpadded
	default:
		// Older versions may be on their way, so the count has to exceed all of theirs.
		return max(unpadded, highest+1)
	}
}

// highestInUse is the most entries of any version that a coordinator may hold, or may have yet to read.
func (f File) highestInUse(coordinators observed.Coordinators) int {
	if f.ReadByAll(coordinators) {
		return f.Record.Entries
	}
	highest := f.Record.Highest
	for _, text := range f.ConfigMap.Data {
		highest = max(highest, len(entriesOf(text)))
	}
	for _, c := range coordinators {
		highest = max(highest, c.View.Exclusions)
	}
	return min(highest, maxEntries)
}
