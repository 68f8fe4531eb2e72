package differential

import (
	"cmp"
	"flag"
	"strings"
	"testing"
)

var (
	firstSeedFlag = flag.Uint64("first-seed", 0, "the seed of the first simulated timeline")
	refusalsFlag  = flag.Bool("refusals", false, "log each pod that a settled ledger refuses and the kubelet admits")
	seedsFlag     = flag.Uint64("seeds", 0, "how many timelines to simulate; 0 means 60, or fewer with -short")
)

func TestTheLedgerIsSafeAndRefusesLittleWhateverTheTiming(t *testing.T) {
	compareTimelines(t, *firstSeedFlag, cmp.Or(*seedsFlag, runSize[uint64](60, 20)), otherExporters()...)
}

func TestWithItsOwnReporterTheLedgerRefusesAlmostNothing(t *testing.T) {
	compareTimelines(t, *firstSeedFlag, cmp.Or(*seedsFlag, runSize[uint64](30, 10)), ownReporter)
}

func otherExporters() []reportKind {
	return []reportKind{nrtWithFingerprint, nfd, nfd, cnr, nrtWithoutFingerprint}
}

// These are the largest shares of pods, of those that the kubelet would admit, that a settled ledger may refuse.
// They hold for the seeds from 0. Refusals cluster on few nodes, so a short run from another seed can exceed them.
const (
	maxRefusedPercent = 3
	// No report shows what plain init containers keep, so the ledger charges the most that they could.
	maxRefusedPercentBesideInit = 8
)

// timelineCounts sums up some simulations.
type timelineCounts struct {
	// bound counts pods that were bound, held those of them whose bind had to wait, and
	// rejected those that the kubelet then rejected. A rejection ends its simulation.
	bound, held, rejected int
	// killed counts running pods that a restart of the kubelet killed because others had taken their memory.
	killed int
	// overtaken counts rejections that came of a deletion which began after the bind. They too end their simulation.
	// With keelson's own reporter, they count as rejected.
	overtaken int
	// These are about the pods that are tried once the node has settled.
	plain, besideInit verdictCounts
}

func (c timelineCounts) failed() bool { return c.rejected+c.killed > 0 }

func (c timelineCounts) ended() bool { return c.failed() || c.overtaken > 0 }

func (c *timelineCounts) add(other timelineCounts) {
	c.bound += other.bound
	c.held += other.held
	c.rejected += other.rejected
	c.killed += other.killed
	c.overtaken += other.overtaken
	c.plain.add(other.plain)
	c.besideInit.add(other.besideInit)
}

func compareTimelines(t *testing.T, firstSeed, seeds uint64, kinds ...reportKind) (total timelineCounts) {
	byKind := map[reportKind]timelineCounts{}
	for seed := firstSeed; seed < firstSeed+seeds; seed++ {
		s := newSimulation(t, seed, kinds)
		s.run()
		// One history is long, and is enough to debug with.
		if s.counts.failed() && !total.failed() {
			t.Logf("seed %d, %s, %+v:\n%s", seed, s.kind, s.oracle.Spec, strings.Join(s.history, "\n"))
		}
		if s.counts.failed() {
			t.Logf("seed %d fails", seed)
		}
		total.add(s.counts)
		sum := byKind[s.kind]
		sum.add(s.counts)
		byKind[s.kind] = sum
	}
	for kind, counts := range byKind {
		logTimelines(t, string(kind), counts)
	}
	logTimelines(t, "all", total)

	if total.rejected > 0 {
		t.Errorf("the kubelet rejected %d pods that the ledger accepted", total.rejected)
	}
	if total.killed > 0 {
		t.Errorf("restarts of the kubelet killed %d pods whose memory the ledger had given away", total.killed)
	}
	if total.bound < 5*int(seeds) {
		t.Errorf("only %d pods were bound in %d simulations", total.bound, seeds)
	}
	total.plain.checkRefusals(t, "on nodes with no plain init container", maxRefusedPercent)
	// A short run meets about a hundred such pods, on too few nodes for a share to mean anything.
	if !testing.Short() {
		total.besideInit.checkRefusals(t, "beside plain init containers", maxRefusedPercentBesideInit)
	}
	return total
}

func logTimelines(t *testing.T, title string, c timelineCounts) {
	t.Helper()
	t.Logf("%s: %d pods bound, %d of them held, %d rejected, %d killed, %d overtaken. Once settled, %v; beside init containers, %v",
		title, c.bound, c.held, c.rejected, c.killed, c.overtaken, c.plain, c.besideInit)
}
