package chaos_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

const (
	// heapSampleBytes is the replicas' runtime.MemProfileRate. The default of 512 KiB would hide a small leak.
	heapSampleBytes = 2048
	// heapSlackKiB allows for sampling error, for the scheduler's cache of placements, and for the names of pods
	// that recent Events keep alive. Together those take about 300 KiB in a round of a few hundred pods.
	heapSlackKiB = 512
	// maxLeakRounds is how many rounds the heap gets to stop growing.
	maxLeakRounds = 3
	// fileSlack allows for idle connections.
	fileSlack = 6
)

// checkForLeaks compares one leader, at rest, before and after each fault that a leader can survive.
// A cache that is still filling grows for a round or two, whereas a leak grows in every round.
func (e *experiment) checkForLeaks() {
	var growth []error
	for len(growth) < maxLeakRounds {
		before, after, survived := e.measureRound()
		if !survived {
			// On a busy machine, a leader may lose its Lease at any time.
			continue
		}
		e.Logf("the leader went from %s to %s", before, after)
		err := after.checkHeap(before)
		if err == nil {
			return
		}
		growth = append(growth, err)
		e.load.start()
	}
	e.Errorf("the heap grew in each of %d rounds:\n%v", maxLeakRounds, errors.Join(growth...))
}

// measureRound fails the test if anything other than the heap has grown. It leaves the load at rest if the leader survived.
func (e *experiment) measureRound() (before, after footprint, survived bool) {
	index := e.leader()
	leader := e.replicas[index]
	e.awaitProgress(allModules()...)
	e.load.comeToRest(e.await)
	before = e.baseline(leader, e.links[index])

	survivable := e.faults()
	maps.DeleteFunc(survivable, func(_ string, f fault) bool { return f.endsLeader })
	e.load.start()
	e.injectEach(survivable, 0, false)
	e.awaitProgress(allModules()...)
	e.load.comeToRest(e.await)

	e.await(func() (err error) {
		if HasExited(leader) {
			return nil
		}
		after, err = e.footprint(leader, e.links[index])
		if err != nil {
			return err
		}
		return errors.Join(after.checkCounts(before), after.checkSeries(append(e.emptied, e.load.workNamespace)))
	})
	if HasExited(leader) {
		e.load.start()
		return footprint{}, footprint{}, false
	}
	return before, after, true
}

// footprint is what a replica holds on to.
type footprint struct {
	// goroutines are counted by the function that they began in.
	goroutines map[string]float64
	// heapKiB is the live heap, by the functions that allocated it.
	heapKiB map[string]float64
	watches int
	metrics Metrics
}

func (f footprint) openFiles() float64 { return f.metrics.Sum("process_open_fds") }

func (f footprint) String() string {
	return fmt.Sprintf("%.0f goroutines, %.0f KiB, %d watches and %.0f files", sum(f.goroutines), sum(f.heapKiB), f.watches, f.openFiles())
}

// baseline waits for two equal counts of goroutines, as work that is still ending would hide a leak of the same size.
func (e *experiment) baseline(replica *daemon.Process, l *link) (latest footprint) {
	e.await(func() (err error) {
		if HasExited(replica) {
			return nil
		}
		previous := latest
		latest, err = e.footprint(replica, l)
		if err != nil {
			return err
		}
		return Want("whether the goroutines have settled", maps.Equal(previous.goroutines, latest.goroutines), true)
	})
	return latest
}

func (e *experiment) footprint(replica *daemon.Process, l *link) (footprint, error) {
	// A sync.Pool gives up its buffers only at the second collection.
	if _, err := e.profile(replica, "heap?gc=1"); err != nil {
		return footprint{}, err
	}
	heap, err := e.profile(replica, "heap?gc=1&debug=1")
	if err != nil {
		return footprint{}, err
	}
	goroutines, err := e.profile(replica, "goroutine?debug=1")
	if err != nil {
		return footprint{}, err
	}
	metrics, err := e.c.TryScrape(e.T, replica)
	return footprint{goroutines: countGoroutines(goroutines), heapKiB: weighHeap(heap), watches: l.openWatches(), metrics: metrics}, err
}

func (e *experiment) profile(replica *daemon.Process, query string) (string, error) {
	status, body, err := Get(e.Context(), replica, "/debug/pprof/"+query, e.checker.adminToken)
	if err != nil {
		return "", err
	}
	return string(body), Want("the status of the profile", status, http.StatusOK)
}

// checkCounts is nil if the replica has no more goroutines, files or watches than it had.
func (f footprint) checkCounts(before footprint) error {
	if len(f.goroutines) == 0 || len(f.heapKiB) == 0 {
		return errors.New("a profile is empty")
	}
	var errs []error
	for function, count := range f.goroutines {
		allowed := before.goroutines[function]
		if function == "k8s.io/apimachinery/pkg/watch.(*filteredWatch).loop" {
			// A watch that has recovered from the revoked permission has a filter for as long as it stays open.
			allowed++
		}
		if count > allowed {
			errs = append(errs, fmt.Errorf("goroutines of %s went from %v to %v", function, before.goroutines[function], count))
		}
	}
	if f.openFiles() > before.openFiles()+fileSlack {
		errs = append(errs, fmt.Errorf("open files went from %v to %v", before.openFiles(), f.openFiles()))
	}
	errs = append(errs, Want("the number of watches", f.watches, before.watches))
	return errors.Join(errs...)
}

func (f footprint) checkHeap(before footprint) error {
	growth := sum(f.heapKiB) - sum(before.heapKiB)
	if growth > heapSlackKiB {
		return fmt.Errorf("by %.0f KiB, mostly in:\n%s", growth, largestGrowth(before.heapKiB, f.heapKiB))
	}
	return nil
}

// checkSeries is nil if no metric has a series for any of the namespaces.
func (f footprint) checkSeries(namespaces []string) error {
	for name, family := range f.metrics {
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				if slices.ContainsFunc(namespaces, func(ns string) bool { return strings.Contains(label.GetValue(), ns) }) {
					return fmt.Errorf("%s still has a series for %s", name, label.GetValue())
				}
			}
		}
	}
	return nil
}

func sum(values map[string]float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

func largestGrowth(before, after map[string]float64) string {
	growth := func(key string) float64 { return after[key] - before[key] }
	keys := slices.SortedFunc(maps.Keys(after), func(a, b string) int { return cmp.Compare(growth(b), growth(a)) })
	var text strings.Builder
	for _, key := range keys[:min(10, len(keys))] {
		fmt.Fprintf(&text, "%6.0f KiB %s\n", growth(key), key)
	}
	return text.String()
}

// stack is one entry of a profile in the text format, which "debug=1" asks for.
type stack struct {
	// header holds the entry's figures.
	header string
	// functions begins with the innermost.
	functions []string
}

func parseStacks(profile string) (stacks []stack) {
	for line := range strings.Lines(profile) {
		switch {
		case strings.HasPrefix(line, "#\t") && len(stacks) > 0:
			// A frame is "#", an address, "function+offset" and a position.
			fields := strings.Fields(line)
			if len(fields) > 2 {
				function, _, _ := strings.Cut(fields[2], "+0x")
				last := &stacks[len(stacks)-1]
				last.functions = append(last.functions, function)
			}
		case strings.Contains(line, " @ 0x"):
			stacks = append(stacks, stack{header: line})
		}
	}
	return stacks
}

func hasAnyPrefix(function string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(function, prefix) })
}

// followsTraffic reports whether a stack's memory depends on recent traffic, and has a limit of its own.
func (s stack) followsTraffic() bool {
	return slices.ContainsFunc(s.functions, func(function string) bool {
		return hasAnyPrefix(function,
			// The recorders remember each Event for six minutes.
			"k8s.io/client-go/tools/events.",
			"k8s.io/client-go/tools/record.",
			// A histogram gains a bucket for each new range of values.
			"github.com/prometheus/client_golang/prometheus.(*histogram",
			// These are the buffers of connections.
			"golang.org/x/net/http2.(*client",
			"golang.org/x/net/http2.(*Client",
			"crypto/tls.",
			"net/http.(*Transport).dialConn",
			// The regexp package has a pool of large buffers.
			"regexp.(*bitState).",
			// The runtime keeps ended goroutines for reuse, and taking a profile allocates too.
			"runtime.malg",
			"runtime/pprof.",
		)
	})
}

func countGoroutines(profile string) map[string]float64 {
	counts := map[string]float64{}
	for _, s := range parseStacks(profile) {
		var count float64
		_, err := fmt.Sscan(s.header, &count)
		if err != nil || len(s.functions) == 0 {
			continue
		}
		entry := s.functions[len(s.functions)-1]
		// The goroutines of idle connections come and go. A leak of those shows as open files.
		if !strings.HasPrefix(entry, "net/http.") {
			counts[entry] += count
		}
	}
	return counts
}

func weighHeap(profile string) map[string]float64 {
	kiB := map[string]float64{}
	for _, s := range parseStacks(profile) {
		var objects, bytes float64
		_, err := fmt.Sscanf(s.header, "%f: %f", &objects, &bytes)
		if err != nil || objects == 0 || s.followsTraffic() {
			continue
		}
		// An object is sampled with a chance that grows with its size.
		chance := 1 - math.Exp(-bytes/objects/heapSampleBytes)
		kiB[strings.Join(s.functions[:min(6, len(s.functions))], " < ")] += bytes / chance / 1024
	}
	return kiB
}
