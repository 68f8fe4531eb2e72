package command

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// pluginsScheduler is both the Deployment and the schedulerName in the chart of scheduler-plugins.
const pluginsScheduler = "scheduler-plugins-scheduler"

// Status is the scheduler's part in "keelson status". It serves as
// the preflight check too, since it reads nothing that keelson writes.
func Status(ctx context.Context, cluster module.Cluster, cfg settings.Scheduler, findings *module.Findings) error {
	s, err := takeSnapshot(ctx, cluster, cfg, focus{})
	if err != nil {
		return err
	}
	s.noteReports(findings)
	for _, node := range slices.Sorted(maps.Keys(s.malformed)) {
		findings.Alertf("the topology report of %s is malformed: %v", node, s.malformed[node])
	}
	if cluster.StaleAfter > 0 {
		s.alertStaleReports(cluster.StaleAfter, findings)
	}
	if err := s.checkReporter(ctx, findings); err != nil {
		return err
	}
	if s.profiles.Has(pluginsScheduler) {
		twins, err := cluster.Deployed(ctx, pluginsScheduler)
		if err != nil {
			return err
		}
		for _, name := range twins {
			findings.Alertf("%s is running, and answers to the same schedulerName as a profile of keelson's; scale it to 0", name)
		}
	}
	others, err := cluster.Deployed(ctx, "katalyst-scheduler")
	for _, name := range others {
		findings.Alertf("Katalyst's scheduler %s is running; its binds can race keelson's, so scale it to 0", name)
	}
	return err
}

func (s *snapshot) noteReports(findings *module.Findings) {
	var reporting, waiting int
	var unreported []string
	for _, node := range s.nodes {
		usage := s.tracker.Usage(node.Name)
		if usage.Machine != nil {
			reporting++
		} else if errors.Is(usage.Problem, ledger.ErrNoReport) {
			unreported = append(unreported, node.Name)
		}
	}
	for _, pod := range s.pods {
		if s.schedules(pod) && pod.Spec.NodeName == "" {
			waiting++
		}
	}
	findings.Notef("%d of %d nodes report their topology; %d pod(s) wait for a node", reporting, len(s.nodes), waiting)
	if s.cluster.Lacks(nrt.SchemeGroupVersion.WithKind("NodeResourceTopology")) &&
		s.cluster.Lacks(katalyst.SchemeGroupVersion.WithKind("CustomNodeResource")) {
		findings.Notef("neither the NodeResourceTopology nor the CustomNodeResource CRD is installed")
	}
	if len(unreported) > 0 {
		findings.Notef("with no report, these nodes take no aligned pod: %s (see the chart's reporter.enabled)", module.TruncatedList(unreported))
	}
	s.alertWaitingPods(len(unreported) > 0 && len(unreported) == len(s.nodes), findings)
}

// alertStaleReports cannot go by a report's age, because exporters write only when something changes. It looks
// for proof: a pod that started long ago and after the report's last write, and that the report does not include.
func (s *snapshot) alertStaleReports(staleAfter time.Duration, findings *module.Findings) {
	alerted := sets.New[string]()
	for _, pod := range s.pods {
		node := pod.Spec.NodeName
		if pod.Status.StartTime == nil || alerted.Has(node) {
			continue
		}
		started := pod.Status.StartTime.Time
		age := time.Since(started)
		if age > staleAfter && !s.lastReportWrite(node).After(started) && s.tracker.MissingFromReport(pod) {
			alerted.Insert(node)
			findings.Alertf("the topology report of %s is stale: it lacks pod %s, which started %s ago",
				node, module.NameOf(pod), duration.HumanDuration(age))
		}
	}
}

// lastReportWrite is when the part of a report that has the zones was last written.
// In a CustomNodeResource, that is the status.
func (s *snapshot) lastReportWrite(node string) (last time.Time) {
	for _, write := range s.writes[node] {
		wroteStatus := write.Subresource == "status"
		if wroteStatus == write.ofCNR && write.Time.After(last) {
			last = write.Time.Time
		}
	}
	return last
}
