// Package properties edits Java properties files and leaves the rest of them as it is.
package properties

import (
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/magiconair/properties"
)

// Key names a property.
type Key string

// Parse reads a file as Java does: the last of several values wins.
func Parse(text string) (map[Key]string, error) {
	values := map[Key]string{}
	for line := range logicalLines(text) {
		entry, err := parseLine(line)
		if err != nil {
			return nil, err
		}
		maps.Copy(values, entry)
	}
	return values, nil
}

// Lookup finds a key as Uniffle does, whatever its case.
func Lookup(values map[Key]string, key Key) (value string, found bool) {
	for _, candidate := range slices.Sorted(maps.Keys(values)) {
		if strings.EqualFold(string(candidate), string(key)) {
			return strings.TrimSpace(values[candidate]), true
		}
	}
	return "", false
}

// Merge sets the managed keys. Each takes the place of its first mention, in any case,
// and is written as "key value", which is all that Uniffle's start script can read.
func Merge(text string, managed map[Key]string) (string, error) {
	var out strings.Builder
	rest := maps.Clone(managed)
	write := func(key Key) {
		if value, due := rest[key]; due {
			out.WriteString(string(key) + " " + escape(value) + "\n")
			delete(rest, key)
		}
	}
	for line := range logicalLines(text) {
		entry, err := parseLine(line)
		if err != nil {
			return "", err
		}
		kept := true
		for key := range entry {
			for ours := range managed {
				if strings.EqualFold(string(key), string(ours)) {
					write(ours)
					kept = false
				}
			}
		}
		if kept {
			out.WriteString(line)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(rest)) {
		write(key)
	}
	return out.String(), nil
}

const blanks = " \t\f"

// logicalLines yields each entry, comment or blank line with its continuations,
// ending in a newline. Java would take a byte order mark for part of a key.
func logicalLines(text string) iter.Seq[string] {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff"))
	return func(yield func(string) bool) {
		var entry strings.Builder
		for line := range strings.Lines(text) {
			line = strings.TrimSuffix(line, "\n")
			comment := entry.Len() == 0 && strings.IndexAny(strings.TrimLeft(line, blanks), "#!") == 0
			entry.WriteString(line + "\n")
			if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 && !comment {
				continue
			}
			if !yield(entry.String()) {
				return
			}
			entry.Reset()
		}
		// A blank line keeps a dangling backslash from swallowing what is added.
		if entry.Len() > 0 {
			yield(entry.String() + "\n")
		}
	}
}

// emptyKey matches an entry such as "=====". Java accepts it and Uniffle ignores it, but the library refuses it.
var emptyKey = regexp.MustCompile(`^([ \t\f]|\\\n)*[=:]`)

func parseLine(line string) (map[Key]string, error) {
	if emptyKey.MatchString(line) {
		return nil, nil
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(line))
	if err != nil {
		return nil, fmt.Errorf("%.60q: %w", strings.TrimSpace(line), err)
	}
	entry := map[Key]string{}
	for key, value := range parsed.Map() {
		entry[Key(key)] = value
	}
	return entry, nil
}

func escape(value string) string {
	value = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`).Replace(value)
	if strings.IndexAny(value, blanks+"=:") == 0 {
		return `\` + value
	}
	return value
}
