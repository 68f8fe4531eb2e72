package command

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/numa/facts"
)

// checkReporter adds what there is to say about keelson's own reporter.
func (s *snapshot) checkReporter(ctx context.Context, findings *module.Findings) error {
	var silent, foreign []string
	for _, node := range s.nodes {
		own, heartbeat := s.tracker.OwnReport(node.Name)
		writer := s.otherExporter(node.Name)
		switch {
		case own == nil && writer != "":
			foreign = append(foreign, fmt.Sprintf("%s (%s)", node.Name, writer))
		case own == nil:
		case !heartbeat.IsZero() && time.Since(heartbeat) > numa.SilentAfter:
			silent = append(silent, fmt.Sprintf("%s (%s)", node.Name, duration.HumanDuration(time.Since(heartbeat))))
		case own.Problem != "":
			findings.Alertf("the reporter on %s cannot use the kubelet's checkpoints, so its report is not exact: %s", node.Name, own.Problem)
		}
	}
	if len(silent) > 0 {
		findings.Alertf("the reporter has stopped writing on these nodes; see its log there: %s", module.TruncatedList(silent))
	}

	var sets appsv1.DaemonSetList
	if err := s.cluster.List(ctx, &sets, client.MatchingFields{"metadata.name": facts.ReporterName}); err != nil {
		return err
	}
	for _, set := range sets.Items {
		if ready, wanted := set.Status.NumberReady, set.Status.DesiredNumberScheduled; ready < wanted {
			findings.Alertf("only %d of the %d pods of DaemonSet %s are ready; their logs say why", ready, wanted, module.NameOf(&set))
		}
	}
	if len(sets.Items) > 0 && len(foreign) > 0 {
		findings.Alertf("the reporter stands aside for another exporter; remove that, and then the NodeResourceTopology, of: %s",
			module.TruncatedList(foreign))
	}
	return nil
}

// otherExporter names the last writer of the node's NodeResourceTopology, unless there is none or that is the reporter.
func (s *snapshot) otherExporter(node string) (manager string) {
	var last time.Time
	for _, write := range s.writes[node] {
		if !write.ofCNR && write.Time.After(last) {
			last = write.Time.Time
			manager = write.Manager
		}
	}
	if manager == facts.ReporterName {
		return ""
	}
	return manager
}
