package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/keelson-io/keelson/modules/platform"
)

// linesEach keeps a report on one screen.
const linesEach = 8

type section struct {
	Name     string            `json:"name"`
	State    string            `json:"state"`
	Findings platform.Findings `json:"findings"`
}

const (
	stateOK        = "ok"
	stateOff       = "off"
	stateAttention = "attention"
)

// examine lets one part's failure be a finding, so that the others are still reported.
func (s *section) examine(ctx context.Context, in platform.Inspection, look func(context.Context, platform.Inspection, *platform.Findings) error) {
	if err := look(ctx, in, &s.Findings); err != nil {
		s.Findings.Alertf("cannot tell: %v", err)
	}
}

func (s *section) alertConfig(in platform.Inspection) {
	if in.ConfigFault != nil {
		s.Findings.Alertf("no replica can start: %s", strings.Join(strings.Fields(in.ConfigFault.Error()), " "))
	}
}

// printReport fails if anything needs attention.
func printReport(cmd *cobra.Command, format platform.Format, sections []section) error {
	count := 0
	for i := range sections {
		s := &sections[i]
		if s.Findings == nil {
			s.Findings = platform.Findings{}
		}
		for _, f := range s.Findings {
			if f.Attention {
				s.State, count = stateAttention, count+1
			}
		}
	}
	if err := platform.Print(format, cmd.OutOrStdout(), sections, writeSections); err != nil || count == 0 {
		return err
	}
	return fmt.Errorf("%d finding(s) need attention", count)
}

func writeSections(sections []section, out io.Writer) error {
	table := printers.GetNewTabWriter(out)
	for _, s := range sections {
		// The first line sums up. After it, what needs attention must not be what is cut.
		lines := slices.Clone(s.Findings)
		if len(lines) == 0 {
			lines.Notef("")
		}
		slices.SortStableFunc(lines[1:], func(a, b platform.Finding) int { return rank(a) - rank(b) })
		if len(lines) > linesEach {
			lines = lines[:linesEach-1]
			lines.Notef("and %d more, which -o yaml lists", len(s.Findings)-len(lines))
		}
		head := s.Name + "\t" + s.State
		for _, line := range lines {
			_, _ = fmt.Fprintf(table, "%s\t%c %s\n", head, "! "[rank(line)], printers.EscapeTerminal(line.Text))
			head = "\t"
		}
	}
	return table.Flush()
}

func rank(f platform.Finding) int {
	if f.Attention {
		return 0
	}
	return 1
}
