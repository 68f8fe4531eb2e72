package shuffle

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

// entriesOf reads the exclusion file exactly as a coordinator does. To it, a line of blanks is an entry.
func entriesOf(file string) sets.Set[string] {
	entries := sets.New[string]()
	for line := range strings.FieldsFuncSeq(file, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if entry := trimAsJava(line); !strings.HasPrefix(entry, "#") {
			entries.Insert(entry)
		}
	}
	return entries
}

func trimAsJava(line string) string {
	return strings.TrimFunc(line, func(r rune) bool { return r <= ' ' })
}

// isEntry reports whether a coordinator would read id, written as a line, as that one entry.
func isEntry(id string) bool { return entriesOf(id).Has(id) }

// splitExclusions separates our block of the exclusion file from the user's lines.
// It drops the ip:port lines that Uniffle's operator wrote, which match no server.
func splitExclusions(file string) (block, users []string) {
	inBlock := false
	for line := range strings.Lines(file) {
		line = strings.TrimRight(line, "\r\n")
		_, notAddress := netip.ParseAddrPort(strings.TrimSpace(line))
		switch {
		case line == blockStart || line == blockEnd:
			inBlock = line == blockStart
		case inBlock:
			block = append(block, line)
		case notAddress != nil:
			users = append(users, line)
		}
	}
	return block, users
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

// withBlock returns the file with ids as our block, padded so that the file has at least so many entries.
func withBlock(file string, ids sets.Set[string], least int) string {
	before, lines := splitExclusions(file)
	block := sets.List(ids)
	entries := entriesOf(strings.Join(slices.Concat(lines, block), "\n"))
	for n := 1; len(entries) < least; n++ {
		padding := fmt.Sprint(paddingPrefix, n)
		entries.Insert(padding)
		block = append(block, padding)
	}
	if len(block) > 0 {
		lines = slices.Concat(lines, []string{blockStart}, block, []string{blockEnd})
	}
	if slices.Equal(before, block) && len(lines) == len(slices.Collect(strings.Lines(file))) {
		return file
	}
	return strings.Join(append(lines, ""), "\n")
}
