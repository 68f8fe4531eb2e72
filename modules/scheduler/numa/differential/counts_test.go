package differential

import (
	"fmt"
	"testing"
)

// runSize is full, or short under go test -short.
func runSize[T any](full, short T) T {
	if testing.Short() {
		return short
	}
	return full
}

// verdictCounts says how many pods the kubelet admitted, and how many of those keelson refused.
type verdictCounts struct {
	admitted, refused int
	// risky counts the refused pods that are known to carry a risk.
	risky int
}

func (c *verdictCounts) add(other verdictCounts) {
	c.admitted += other.admitted
	c.refused += other.refused
	c.risky += other.risky
}

func (c verdictCounts) refusedPercent() float64 {
	return 100 * float64(c.refused) / float64(c.admitted)
}

func (c verdictCounts) String() string {
	text := fmt.Sprintf("refused %d of %d that the kubelet admits (%.2f%%)", c.refused, c.admitted, c.refusedPercent())
	if c.risky > 0 {
		text += fmt.Sprintf(", %d of them for a known risk", c.risky)
	}
	return text
}

// checkRefusals keeps keelson from being safe only because it refuses too much.
func (c verdictCounts) checkRefusals(t *testing.T, where string, maxPercent float64) {
	t.Helper()
	if c.admitted == 0 || c.refusedPercent() >= maxPercent {
		t.Errorf("%s, keelson %v, want under %v%%", where, c, maxPercent)
	}
}
