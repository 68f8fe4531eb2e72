// Package command is the shuffle module's part in "keelson status", "keelson preflight" and "keelson uninstall".
package command

import (
	"context"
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
	for _, d := range rss.Status.Drains {
		age := duration.HumanDuration(time.Since(d.Since.Time))
		findings.Notef("%s/%s has been draining for %s (%s, %s): %s", rss.Namespace, d.Pod, age, d.Cause, d.Step, d.Message)
	}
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
