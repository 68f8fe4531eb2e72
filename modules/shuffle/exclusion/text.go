package exclusion

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	blockStart = "# keelson: draining servers. Lines of your own go outside this block."
	blockEnd   = "# keelson: end"
	// paddingPrefix starts a line that matches no server.
	paddingPrefix = "keelson-padding-"
)

// entriesOf reads the file exactly as a coordinator does. To a coordinator, a line of blanks is an entry.
func entriesOf(text string) sets.Set[string] {
	entries := sets.New[string]()
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		entry := trimAsJava(line)
		if !strings.HasPrefix(entry, "#") {
			entries.Insert(entry)
		}
	}
	return entries
}

func trimAsJava(line string) string {
	return strings.TrimFunc(line, func(r rune) bool { return r <= ' ' })
}

// split separates keelson's block from the user's lines.
// It drops the ip:port lines that Uniffle's operator wrote, which match no server.
func split(text string) (block, userLines []string) {
	inBlock := false
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		switch {
		case line == blockStart:
			inBlock = true
		case line == blockEnd:
			inBlock = false
		case inBlock:
			block = append(block, line)
		case !isAddress(line):
			userLines = append(userLines, line)
		}
	}
	return block, userLines
}

func isAddress(line string) bool {
	_, err := netip.ParseAddrPort(strings.TrimSpace(line))
	return err == nil
}

func withoutPadding(block []string) sets.Set[string] {
	ids := sets.New[string]()
	for _, line := range block {
		if !strings.HasPrefix(line, paddingPrefix) {
			ids.Insert(line)
		}
	}
	return ids
}

// withBlock returns the text with ids as keelson's block, padded so that the file has at least minEntries entries.
func withBlock(text string, ids sets.Set[string], minEntries int) string {
	oldBlock, lines := split(text)
	block := sets.List(ids)
	entries := entriesOf(strings.Join(slices.Concat(lines, block), "\n"))
	for n := 1; len(entries) < minEntries; n++ {
		padding := fmt.Sprint(paddingPrefix, n)
		entries.Insert(padding)
		block = append(block, padding)
	}
	if len(block) > 0 {
		lines = slices.Concat(lines, []string{blockStart}, block, []string{blockEnd})
	}
	oldLines := slices.Collect(strings.Lines(text))
	if slices.Equal(oldBlock, block) && len(lines) == len(oldLines) {
		return text
	}
	return strings.Join(append(lines, ""), "\n")
}
