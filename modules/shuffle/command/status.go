// Package command is the shuffle module's part in the commands that span modules.
package command

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/clock"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/lookup"
	"github.com/keelson-io/keelson/modules/shuffle/settings"
)

// Status reports each service that is not Ready, and each drain.
func Status(ctx context.Context, cluster module.Cluster, _ settings.Shuffle, findings *module.Findings) error {
	if cluster.Lacks(v1alpha1.GroupVersionKind()) {
		findings.Alertf("waiting for the RemoteShuffleService CRD; apply deploy/crds")
		return reportOperator(ctx, cluster, findings)
	}
	var services v1alpha1.RemoteShuffleServiceList
	if err := cluster.List(ctx, &services); err != nil {
		return err
	}
	findings.Notef("%d service(s)", len(services.Items))
	for i := range services.Items {
		reportService(&services.Items[i], findings)
	}
	return reportOperator(ctx, cluster, findings)
}

func reportService(rss *v1alpha1.RemoteShuffleService, findings *module.Findings) {
	name := module.NameOf(rss)
	ready := meta.FindStatusCondition(rss.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case ready == nil:
		findings.Alertf("%s has not been reconciled", name)
	case ready.Status != metav1.ConditionTrue:
		findings.Alertf("%s is not Ready: %s", name, ready.Message)
	}
	if rss.Status.WorkingServers < rss.Status.Replicas {
		findings.Notef("%s: %d of %d servers take work", name, rss.Status.WorkingServers, rss.Status.Replicas)
	}
	synced := meta.FindStatusCondition(rss.Status.Conditions, v1alpha1.ConditionSynced)
	if synced != nil && synced.Status != metav1.ConditionTrue && synced.Reason != v1alpha1.ReasonNotApplied {
		findings.Notef("%s: %s", name, synced.Message)
	}
	for _, d := range rss.Status.Drains {
		// Such a drain never ends by itself. Its message says how to end it.
		stuck := d.Step != v1alpha1.StepReleased && loadOf(rss, d.Pod).Unreachable
		*findings = append(*findings, module.Finding{Attention: stuck, Text: rss.Namespace + "/" + d.Pod + " " + describeDrain(d)})
	}
}

func describeDrain(d v1alpha1.Drain) string {
	return fmt.Sprintf("has been draining for %s (%s, %s): %s", duration.HumanDuration(time.Since(d.Since.Time)), d.Cause, d.Step, d.Message)
}

// reportOperator adds an alert if Uniffle's own operator keeps keelson from working.
func reportOperator(ctx context.Context, cluster module.Cluster, findings *module.Findings) error {
	operator, err := lookup.DetectOperator(ctx, cluster, clock.RealClock{})
	if err != nil {
		return err
	}
	if operator.BlocksKeelson() {
		_, message := operator.Explain()
		findings.Alertf("%s", message)
	}
	return nil
}
