package demo

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/e2e/sandbox/standin"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

func (t *tour) shuffle(ctx context.Context) {
	t.apply(ctx, "shuffle.yaml")
	t.say("  (with Uniffle's periods cut to fractions of a second, which is only for this tour)")
	var rss v1alpha1.RemoteShuffleService
	t.await(ctx, "the service to run", func() bool { return t.read(ctx, "demo", &rss) && rss.Status.Phase == v1alpha1.Running })
	t.say("  rss %s: %s, with %d coordinators and %d servers Ready", rss.Name, rss.Status.Phase, rss.Status.ReadyCoordinators, rss.Status.ReadyServers)

	var server corev1.Pod
	var conf corev1.ConfigMap
	if !t.read(ctx, "rss-shuffle-server-demo-1", &server) {
		return
	}
	mounted := slices.IndexFunc(server.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == workload.ConfigVolume })
	t.read(ctx, server.Spec.Volumes[mounted].ConfigMap.Name, &conf)
	indented := strings.ReplaceAll(strings.TrimSpace(conf.Data[workload.ServerFile]), "\n", "\n    ")
	t.say("  server.conf in ConfigMap %s:\n    %s", conf.Name, indented)

	t.say("A simulated app puts data on %s, and then the pod is evicted, as by kubectl drain:", server.Name)
	t.do(func() error {
		_, err := standin.StartApp(ctx, &server, "tour")
		return err
	})
	var refusal error
	evicted := func() bool {
		refusal = t.SubResource("eviction").Create(ctx, &server, &policyv1.Eviction{})
		if !apierrors.IsTooManyRequests(refusal) {
			t.do(func() error { return refusal })
		}
		return refusal == nil
	}
	t.await(ctx, "the drain to see the app", func() bool { return evicted() || strings.Contains(refusal.Error(), "to end") })
	t.say("  %v", refusal)
	var exclusions corev1.ConfigMap
	t.read(ctx, "rss-coordinator-demo", &exclusions)
	for line := range strings.Lines(exclusions.Data["exclude_nodes"]) {
		if !strings.HasPrefix(line, "#") {
			t.say("  excluded from new work: %s", strings.TrimSpace(line))
		}
	}

	t.say("The app ends, and the eviction is tried again:")
	t.do(func() error { return standin.EndApp(ctx, &server, "tour") })
	t.await(ctx, "the eviction", evicted)
	var replacement corev1.Pod
	t.await(ctx, "the new server", func() bool {
		return t.read(ctx, server.Name, &replacement) && replacement.UID != server.UID && replacement.Status.Phase == corev1.PodRunning
	})
	t.say("  evicted; a new %s is %s on %s", replacement.Name, replacement.Status.Phase, replacement.Spec.NodeName)
}
