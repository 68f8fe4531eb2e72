package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/module"
)

// linesEach keeps a report on one screen.
const linesEach = 8

type section struct {
	Name     string          `json:"name"`
	State    string          `json:"state"`
	Findings module.Findings `json:"findings"`
}

const (
	stateOK        = "ok"
	stateOff       = "off"
	stateAttention = "attention"
)

// examine lets one part's failure be a finding, so that the others are still reported.
func (s *section) examine(ctx context.Context, cluster module.Cluster, check func(context.Context, module.Cluster, *module.Findings) error) {
	if err := check(ctx, cluster, &s.Findings); err != nil {
		s.Findings.Alertf("cannot tell: %v", err)
	}
}

func (s *section) alertConfig(cluster module.Cluster) {
	if cluster.ConfigErr != nil {
		s.Findings.Alertf("no replica can start: %s", strings.Join(strings.Fields(cluster.ConfigErr.Error()), " "))
	}
}

// markAttention sets the state of each section that has a finding which needs attention, and counts those findings.
func markAttention(sections []section) (count int) {
	for i := range sections {
		s := &sections[i]
		if s.Findings == nil {
			s.Findings = module.Findings{}
		}
		for _, f := range s.Findings {
			if f.Attention {
				s.State = stateAttention
				count++
			}
		}
	}
	return count
}

// printReport fails if anything needs attention.
func printReport(cmd *cobra.Command, format kubeflags.Format, sections []section) error {
	count := markAttention(sections)
	if err := kubeflags.Print(format, cmd.OutOrStdout(), sections, writeSections); err != nil {
		return err
	}
	if count > 0 {
		return fmt.Errorf("%d finding(s) need attention", count)
	}
	return nil
}

func writeSections(sections []section, out io.Writer) error {
	shortened := slices.Clone(sections)
	for i, s := range sections {
		// The first line sums up. After it, what needs attention must not be what is cut.
		lines := slices.Clone(s.Findings)
		if len(lines) == 0 {
			lines.Notef("")
		}
		slices.SortStableFunc(lines[1:], func(a, b module.Finding) int { return rank(a) - rank(b) })
		if len(lines) > linesEach {
			lines = lines[:linesEach-1]
			lines.Notef("and %d more, which -o yaml lists", len(s.Findings)-len(lines))
		}
		shortened[i].Findings = lines
	}
	return writeAllOfSections(shortened, out)
}

func writeAllOfSections(sections []section, out io.Writer) error {
	table := printers.GetNewTabWriter(out)
	for _, s := range sections {
		head := s.Name + "\t" + s.State
		for _, line := range s.Findings {
			mark := " "
			if line.Attention {
				mark = "!"
			}
			_, _ = fmt.Fprintf(table, "%s\t%s %s\n", head, mark, printers.EscapeTerminal(line.Text))
			head = "\t"
		}
	}
	return table.Flush()
}

func rank(f module.Finding) int {
	if f.Attention {
		return 0
	}
	return 1
}
