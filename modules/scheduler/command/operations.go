package command

import (
	"context"
	"maps"
	"slices"
	"time"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// Status serves as the preflight too, since it reads nothing that keelson writes.
func Status(ctx context.Context, in module.Cluster, cfg settings.Scheduler, f *module.Findings) error {
	s, err := takeSurvey(ctx, in, cfg)
	if err != nil {
		return err
	}
	var unknown []string
	reporting, waiting := 0, 0
	for _, node := range s.nodes {
		if m, _, why := s.tracker.Usage(node.Name); m != nil {
			reporting++
		} else if why == ledger.NoReport {
			unknown = append(unknown, node.Name)
		}
	}
	for _, pod := range s.pods {
		if _, ours := s.profiles.Scoring[pod.Spec.SchedulerName]; ours && pod.Spec.NodeName == "" {
			waiting++
		}
	}
	f.Notef("%d of %d nodes report their topology; %d pod(s) wait for a node", reporting, len(s.nodes), waiting)
	if in.Lacks(nrt.SchemeGroupVersion.WithKind("NodeResourceTopology")) && in.Lacks(katalyst.SchemeGroupVersion.WithKind("CustomNodeResource")) {
		f.Notef("neither the NodeResourceTopology nor the CustomNodeResource CRD is installed")
	}
	if len(unknown) > 0 {
		f.Notef("with no report, these nodes take no aligned pod: %s", module.TruncatedList(unknown))
	}
	for _, node := range slices.Sorted(maps.Keys(s.malformed)) {
		f.Alertf("the topology report of %s is malformed: %v", node, s.malformed[node])
	}
	if in.StaleAfter > 0 {
		s.alertStale(in.StaleAfter, f)
	}
	others, err := in.Deployed(ctx, "katalyst-scheduler")
	for _, name := range others {
		f.Alertf("Katalyst's scheduler %s is running; its binds can race keelson's, so scale it to 0", name)
	}
	return err
}

// alertStale needs proof, as exporters write only on a change: a pod that started
// long ago, is missing from the report, and is no older than the report's last write.
func (s *survey) alertStale(limit time.Duration, f *module.Findings) {
	told := map[string]bool{}
	for _, pod := range s.pods {
		node, started := pod.Spec.NodeName, pod.Status.StartTime
		if started != nil && !told[node] && time.Since(started.Time) > limit && !s.lastWrite(node).After(started.Time) && s.tracker.Omits(&pod) {
			told[node] = true
			f.Alertf("the topology report of %s is stale: it lacks pod %s, which started %s ago", node, module.NameOf(&pod), duration.HumanDuration(time.Since(started.Time)))
		}
	}
}

func (s *survey) lastWrite(node string) (last time.Time) {
	for _, report := range s.reports[node] {
		_, inStatus := report.(*nodes.CustomNodeResource)
		for _, write := range report.GetManagedFields() {
			if write.Time != nil && write.Time.After(last) && inStatus == (write.Subresource == "status") {
				last = write.Time.Time
			}
		}
	}
	return last
}
