package numa

import (
	"time"

	"github.com/keelson-io/keelson/modules/scheduler/numa/facts"
)

// SilentAfter is how long keelson's own reporter may write nothing before its report counts as stale. It writes every minute.
const SilentAfter = 5 * time.Minute

// Malformed counts the reports that cannot be read.
func (t *Tracker) Malformed() (count int) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, s := range t.sources {
		if s.cnr.err != nil {
			count++
		}
		if s.nrt.err != nil {
			count++
		}
	}
	return count
}

// Stale counts the reports of keelson's own reporter that have had no heartbeat for SilentAfter.
func (t *Tracker) Stale(now time.Time) (count int) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, s := range t.sources {
		if s.nodeExists && !s.heartbeat.IsZero() && now.Sub(s.heartbeat) > SilentAfter {
			count++
		}
	}
	return count
}

// OwnReport returns what keelson's own reporter says of a node, and when it last wrote that. It returns nil for any other report.
func (t *Tracker) OwnReport(node string) (_ *facts.Node, heartbeat time.Time) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	s := t.sources[node]
	if s == nil || s.nrt.topology == nil {
		return nil, time.Time{}
	}
	return s.nrt.topology.Facts, s.heartbeat
}
