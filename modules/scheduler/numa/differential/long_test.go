//go:build long

package differential

import "testing"

func TestLongRunOfAdmissions(t *testing.T) { compareAdmissions(t, 100_000) }

func TestLongRunOnAnEmptyNode(t *testing.T) { compareOnEmptyNode(t, 100_000) }

func TestLongRunOfTimelines(t *testing.T) { compareTimelines(t, 0, 3000, otherExporters()...) }

func TestLongRunOfTimelinesWithItsOwnReporter(t *testing.T) {
	compareTimelines(t, 0, 1500, ownReporter)
}
