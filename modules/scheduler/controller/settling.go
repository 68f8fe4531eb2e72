package controller

import (
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/numa/facts"
)

// settleTime is how long a changed report waits for the next. The ledger is safe with reports that are late or left out.
const settleTime = 200 * time.Millisecond

// settlingReports passes on only the last of a quick run of reports. Node Feature
// Discovery writes about five for each admission, and those before the last are half done or the same.
type settlingReports struct {
	clock       clock.WithDelayedExecution
	set, remove func(*numa.NodeResourceTopology)

	// mu is held while a report is passed on, which keeps them in order.
	mu sync.Mutex
	// waiting has an entry for each node with a report. It is nil while there is nothing new.
	waiting map[string]*numa.NodeResourceTopology
}

// onSet passes on at once a node's first report, and one from keelson's reporter, which writes only what is final.
func (s *settlingReports) onSet(report *numa.NodeResourceTopology) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := report.Name
	earlier, known := s.waiting[name]
	if !known || report.Annotations[facts.HeartbeatAnnotation] != "" {
		s.waiting[name] = nil
		s.set(report)
		return
	}
	s.waiting[name] = report
	if earlier == nil {
		s.clock.AfterFunc(settleTime, func() { s.passOn(name) })
	}
}

func (s *settlingReports) passOn(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if report := s.waiting[name]; report != nil {
		s.waiting[name] = nil
		s.set(report)
	}
}

func (s *settlingReports) onRemove(report *numa.NodeResourceTopology) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.waiting, report.Name)
	s.remove(report)
}
