package shuffle

import (
	"net/netip"
	"slices"
	"strings"
)

const (
	blockStart = "# keelson: draining servers. Lines of your own go outside this block."
	blockEnd   = "# keelson: end"
)

// splitExclusions separates our block of the exclusion file from the user's lines.
// It drops the ip:port lines that Uniffle's operator wrote, which match no server.
func splitExclusions(file string) (ours, users []string) {
	inBlock := false
	for line := range strings.Lines(file) {
		line = strings.TrimRight(line, "\r\n")
		_, notAddress := netip.ParseAddrPort(strings.TrimSpace(line))
		switch {
		case line == blockStart || line == blockEnd:
			inBlock = line == blockStart
		case inBlock:
			ours = append(ours, line)
		case notAddress != nil:
			users = append(users, line)
		}
	}
	return ours, users
}

// withExclusions returns the file with ids as our block.
func withExclusions(file string, ids []string) string {
	ours, lines := splitExclusions(file)
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	if len(ids) > 0 {
		lines = slices.Concat(lines, []string{blockStart}, ids, []string{blockEnd})
	}
	if slices.Equal(ours, ids) && len(lines) == len(slices.Collect(strings.Lines(file))) {
		return file
	}
	return strings.Join(append(lines, ""), "\n")
}
