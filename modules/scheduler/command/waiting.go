package command

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// unansweredAfter is how long any scheduler that runs takes at most to say something about a pod.
const unansweredAfter = 2 * time.Minute

// StatusWhileOff names the pods that wait for the scheduler although it is switched off.
func StatusWhileOff(ctx context.Context, cluster module.Cluster, cfg settings.Scheduler, findings *module.Findings) error {
	profiles, err := kubescheduler.NewProfiles(cfg)
	if err != nil {
		return err
	}
	unbound, err := cluster.PodsOn(ctx, "")
	var names []string
	for _, pod := range unbound {
		if profiles.Has(pod.Spec.SchedulerName) && pod.DeletionTimestamp == nil {
			names = append(names, module.NameOf(pod))
		}
	}
	if len(names) > 0 {
		findings.Alertf("%d pod(s) ask for it and will wait for ever; set modules.scheduler.enabled, or change their schedulerName: %s",
			len(names), module.TruncatedList(names))
	}
	return err
}

// alertWaitingPods names the pods that no departure of other pods would help. noReports says that no node takes aligned pods.
func (s *snapshot) alertWaitingPods(noReports bool, findings *module.Findings) {
	var unreported, oversized []string
	unanswered := map[string][]string{}
	for _, pod := range s.pods {
		if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil {
			continue
		}
		name := module.NameOf(pod)
		switch recorded := recordedVerdict(pod); {
		case !s.schedules(pod):
			if recorded == "" && pod.Spec.SchedulerName != corev1.DefaultSchedulerName && time.Since(pod.CreationTimestamp.Time) > unansweredAfter {
				unanswered[pod.Spec.SchedulerName] = append(unanswered[pod.Spec.SchedulerName], name)
			}
		case strings.Contains(recorded, numa.OversizedNote):
			oversized = append(oversized, name)
		case kubelet.DemandOf(pod) != nil && (noReports || waitsOnlyForAReport(recorded)):
			unreported = append(unreported, name)
		}
	}
	if len(unreported) > 0 {
		findings.Alertf("%d pod(s) wait for a topology report; set the chart's reporter.enabled, or select the nodes with numa.unconstrainedNodes: %s",
			len(unreported), module.TruncatedList(unreported))
	}
	if len(oversized) > 0 {
		findings.Alertf("%d pod(s) do not fit the NUMA zones of any node, even an empty one: %s", len(oversized), module.TruncatedList(oversized))
	}
	for _, scheduler := range slices.Sorted(maps.Keys(unanswered)) {
		findings.Alertf("nothing answers to the schedulerName %s; add a profile of that name, or change these pods: %s",
			scheduler, module.TruncatedList(unanswered[scheduler]))
	}
}

// waitsOnlyForAReport is false if a node that does report has passed the other filters, since the pod then waits for room.
func waitsOnlyForAReport(recorded string) bool {
	return strings.Contains(recorded, ledger.ErrNoReport.Error()) && !strings.Contains(recorded, "cannot align")
}
