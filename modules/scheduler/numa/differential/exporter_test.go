package differential

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// startExporter sometimes starts NFD before the GPUs' plugin, and sometimes starts a node with no report.
func (s *simulation) startExporter() {
	if s.kind == nfd {
		s.nfd = s.oracle.StartNFD(node, s.r)
		if s.limits.GPUs > 0 && s.r.IntN(3) == 0 {
			s.oracle.SetDevices(shapes.GPU, s.r.IntN(len(s.oracle.Zones)), int64(s.limits.GPUs))
		}
	}
	if s.r.IntN(6) == 0 {
		s.reports = append(s.reports, func(*numa.Tracker) {})
	} else {
		s.takeReport()
	}
}

func (s *simulation) takeReport() {
	if s.nfd != nil {
		s.reports = append(s.reports, delivery(s.t, s.nfd.Report(), (*numa.Tracker).SetNRT))
	} else {
		s.reports = append(s.reports, snapshot(s.t, s.oracle, s.kind))
	}
	s.logf("take a report")
}

// takeHalfDoneReports takes some of the reports that NFD may write while a pod is admitted.
func (s *simulation) takeHalfDoneReports(p *simulatedPod) {
	if s.nfd == nil {
		return
	}
	for i, report := range s.nfd.HalfDone(p.UID) {
		if s.r.IntN(3) == 0 {
			s.reports = append(s.reports, delivery(s.t, report, (*numa.Tracker).SetNRT))
			s.logf("take a report with %d grants of %s", i, p.Name)
		}
	}
}

func (s *simulation) deliverReport() {
	// NFD writes more reports than the others, so they come faster.
	if len(s.reports) > 1 && (s.nfd != nil || s.r.IntN(2) == 0) {
		s.reports = s.reports[1:]
		s.reports[0](s.tracker)
		s.logf("deliver a report, %d to come", len(s.reports)-1)
	}
}

// replaceExporter deletes the node's report, and starts NFD again, which has it count the devices again.
func (s *simulation) replaceExporter() {
	if s.nfd == nil {
		return
	}
	s.nfd = s.oracle.StartNFD(node, s.r)
	s.reports = append(s.reports, func(tracker *numa.Tracker) {
		tracker.RemoveNRT(&numa.NodeResourceTopology{ObjectMeta: metav1.ObjectMeta{Name: node}})
	})
	s.logf("delete the report, and start another exporter")
	s.takeReport()
}

// reportIsStale says that the devices have changed since NFD counted them.
func (s *simulation) reportIsStale() bool { return s.nfd != nil && s.nfd.Stale() }
