//go:build long

package differential

import "testing"

func TestLongRunOfAdmissions(t *testing.T) { compareAdmissions(t, 100_000) }

func TestLongRunOnAnEmptyNode(t *testing.T) { compareOnEmptyNode(t, 100_000) }

func TestLongRunOfTimelines(t *testing.T) { compareTimelines(t, 0, 3000, otherExporters()...) }

func TestLongRunOfTimelinesWithItsOwnReporter(t *testing.T) {
	total := compareTimelines(t, 0, 3000, ownReporter)
	total.plain.checkRefusals(t, "on nodes with no plain init container", 0.1)
	total.besideInit.checkRefusals(t, "beside plain init containers", 0.1)
}
