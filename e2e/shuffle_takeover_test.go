package e2e

import (
	"errors"
	"slices"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/standin"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// installAsUpstream makes what Uniffle's operator would have: no probes, the
// user's ConfigMap edited in place with the wrong exclusion path, privileged init
// containers, and host paths in another order.
func (s *service) installAsUpstream(status v1alpha1.RemoteShuffleServiceStatus, change func(*appsv1.StatefulSet)) {
	const paths = `{hostPathMounts: {/a: /a, /b: /b}, securityContext: {fsGroup: 1000}, autoscaler: {enable: false, hpaSpec: {maxReplicas: 0}}, resources: {},
		terminationGracePeriodSeconds: 1}`
	s.edit(`{coordinator: ` + paths + `, shuffleServer: ` + paths + `}`).edit(`{shuffleServer: {sync: false}}`)
	const ports = "rss.jetty.http.port 19996\nrss.rpc.server.port 19997\n"
	s.editFile("coordinator.conf", func(text string) string { return text + ports + "rss.coordinator.exclude.nodes.file.path /config\n" })
	s.editFile("server.conf", func(text string) string {
		return text + ports + "rss.coordinator.quorum rss-coordinator-demo-0-headless:19997,rss-coordinator-demo-1-headless:19997\n"
	})
	rss := s.apply().rss()
	account, exclusions, services, deployments := coordinator.GenerateCoordinators(rss)
	exclusions.Data["exclude_nodes"] = "192.0.2.1:19997"
	set := server.GenerateSts(rss)
	change(set)
	objects, pods := []client.Object{account, exclusions, server.GenerateSA(rss), set}, []*corev1.PodSpec{&set.Spec.Template.Spec}
	for i, deployment := range deployments {
		deployment.Spec.Strategy, deployment.Spec.Template.Spec.SecurityContext = appsv1.DeploymentStrategy{}, nil
		objects, pods = append(objects, services[i], deployment), append(pods, &deployment.Spec.Template.Spec)
	}
	for _, pod := range pods {
		pod.Containers[0].ReadinessProbe, pod.InitContainers[0].SecurityContext = nil, &corev1.SecurityContext{Privileged: new(true)}
		slices.Reverse(pod.Volumes)
		slices.Reverse(pod.Containers[0].VolumeMounts)
	}
	for _, obj := range objects {
		Must(s.T, s.c.Create(s.Context(), obj, client.FieldOwner("rss-controller")))
	}
	Eventually(s.T, func() error {
		return Want("running pods", len(s.c.Pods(s.T, s.namespace, client.MatchingFields{"status.phase": "Running"})), 5)
	})
	Eventually(s.T, func() error {
		rss := s.rss()
		rss.Status = status
		return s.c.Status().Update(s.Context(), rss)
	})
}

func TestTakeoverFromUnifflesOperator(t *testing.T) {
	c := bin.Start(t)
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "rss-controller-uniffle.apache.org"},
		Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(3600))},
	}
	hooks := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "rss-webhook"}}
	Must(t, errors.Join(c.Create(t.Context(), lease), c.Create(t.Context(), hooks)))

	running, lagging, upgrading := newService(t, c), newService(t, c), newService(t, c)
	older := func(set *appsv1.StatefulSet) { set.Spec.Template.Spec.Containers[0].Image = "uniffle:0.9.1" }
	running.edit(`{shuffleServer: {upgradeStrategy: {type: FullRestart}}}`).installAsUpstream(v1alpha1.RemoteShuffleServiceStatus{Phase: v1alpha1.Running}, func(set *appsv1.StatefulSet) {
		set.Spec.UpdateStrategy = server.Partitioned(0)
	})
	lagging.installAsUpstream(v1alpha1.RemoteShuffleServiceStatus{Phase: v1alpha1.Running}, older)
	upgrading.edit(`{shuffleServer: {upgradeStrategy: {type: FullRestart}}}`).installAsUpstream(v1alpha1.RemoteShuffleServiceStatus{
		Phase: v1alpha1.Upgrading, DeletedKeys: []string{"revision/" + serverSet + "-1/192.0.2.1:19997"},
	}, func(*appsv1.StatefulSet) {})
	deleted, frozen := newService(t, c), newService(t, c).edit(`{coordinator: {sync: false}}`)
	for _, s := range []*service{deleted, frozen} {
		s.installAsUpstream(v1alpha1.RemoteShuffleServiceStatus{Phase: v1alpha1.Running}, func(*appsv1.StatefulSet) {})
	}
	runningPods, laggingPods, restarting := running.uids(), lagging.uids(), upgrading.servers()

	running.awaitCondition("Ready", "UpstreamOperatorLive")
	Must(t, c.Delete(t.Context(), lease))
	running.awaitCondition("Ready", "UpstreamWebhooksRemain")
	Must(t, Want("labels before the takeover", len(Read[appsv1.StatefulSet](t, c, running.namespace, serverSet).Labels), 2))
	Must(t, c.Delete(t.Context(), hooks))

	running.settle().awaitCondition("ExclusionEffective", "CoordinatorsAdopted")
	running.awaitExcluded()
	running.edit(`{shuffleServer: {sync: true}}`).apply().settle().sawEverything()
	lagging.awaitCondition("ServersSynced", "AwaitingSync")
	lagging.sawEverything()
	Must(t, errors.Join(Want("the pods", running.uids(), runningPods), Want("the pods of the lagging one", lagging.uids(), laggingPods)))
	for _, name := range []string{"rss-coordinator-demo-0", "rss-coordinator-demo-1"} {
		Must(t, Want("the probe of "+name, Read[appsv1.Deployment](t, c, running.namespace, name).Spec.Template.Spec.Containers[0].ReadinessProbe, nil))
	}

	upgrading.settle()
	for i := range restarting {
		Must(t, Want("whether "+restarting[i].Name+" was restarted", gone(t, c, &restarting[i])() == nil, i != 1))
	}

	frozen.awaitCondition("ExclusionEffective", "CoordinatorsAwaitSync")
	frozen.edit(`{coordinator: {sync: true, image: "uniffle:0.10.1"}}`).apply().awaitCondition("ExclusionEffective", "ExclusionEffective")

	last := deleted.settle().hold(0, "app")
	Must(t, c.Delete(t.Context(), deleted.rss()))
	deleted.awaitDrains("0:Queued", "1:Queued", "2:Queued")
	_, err := standin.StartApp(t.Context(), deleted.coordinator(0), "app")
	Must(t, err)
	deleted.end(last, "app")
	Eventually(t, func() error { return errors.Join(gone(t, c, last)(), Want("lost data", len(deleted.lostData()), 0)) })

	// The first drain restarts the coordinators, as only then do they read the right file.
	busy := running.hold(0, "app")
	running.awaitRetryLater(func() error { return running.evict(busy) }, "to end")
	running.awaitCondition("ExclusionEffective", "ExclusionEffective")
	running.end(busy, "app")
	running.edit(upgraded).apply().settle().awaitImages("0.10.1 0.10.1 0.10.1")
	Must(t, errors.Join(Want("whether servers have a probe", running.server(0).Spec.Containers[0].ReadinessProbe != nil, true), Want("lost data", len(running.lostData()), 0)))
}

func TestTakeoverRemovesWhatTheSpecNoLongerCallsFor(t *testing.T) {
	c := bin.Start(t, "--replicas", "0")
	// With no webhook to refuse them, the objects are as another operator left them.
	Must(t, c.Delete(t.Context(), &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "keelson-shuffle"}}))
	shrunk, deleted := newService(t, c), newService(t, c)
	deleted.manifests[1].SetFinalizers([]string{"WaitingShuffleServer"})
	for _, s := range []*service{shrunk, deleted} {
		s.installAsUpstream(v1alpha1.RemoteShuffleServiceStatus{Phase: v1alpha1.Running}, func(*appsv1.StatefulSet) {})
		s.edit(`{coordinator: {count: 1}}`).apply()
	}
	autoscaler := server.GenerateHPA(shrunk.rss())
	autoscaler.Spec.MaxReplicas = 5
	rss := deleted.rss()
	Must(t, errors.Join(c.Create(t.Context(), autoscaler), c.Delete(t.Context(), rss)))
	leftovers := []client.Object{
		rss, autoscaler,
		Read[appsv1.Deployment](t, c, shrunk.namespace, "rss-coordinator-demo-1"),
		Read[corev1.Service](t, c, shrunk.namespace, "rss-coordinator-demo-1-headless"),
	}

	c.Daemon(t, "--modules", "shuffle")
	for _, obj := range leftovers {
		Eventually(t, gone(t, c, obj))
	}
}
