package shuffle_test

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
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// installAsUpstream makes what Uniffle's operator would have: no probes, the
// user's ConfigMap edited in place with the wrong exclusion path, privileged init
// containers, and host paths in another order.
func installAsUpstream(s *shuffletest.Service, status v1alpha1.RemoteShuffleServiceStatus, change func(*appsv1.StatefulSet)) {
	const paths = `{hostPathMounts: {/a: /a, /b: /b}, securityContext: {fsGroup: 1000}, autoscaler: {enable: false, hpaSpec: {maxReplicas: 0}}, resources: {},
		terminationGracePeriodSeconds: 1}`
	s.Edit(`{coordinator: ` + paths + `, shuffleServer: ` + paths + `}`).Edit(`{shuffleServer: {sync: false}}`)
	const ports = "rss.jetty.http.port 19996\nrss.rpc.server.port 19997\n"
	s.EditFile("coordinator.conf", func(text string) string { return text + ports + "rss.coordinator.exclude.nodes.file.path /config\n" })
	s.EditFile("server.conf", func(text string) string {
		return text + ports + "rss.coordinator.quorum rss-coordinator-demo-0-headless:19997,rss-coordinator-demo-1-headless:19997\n"
	})
	rss := s.Apply().RSS()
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
		Must(s.T, s.Cluster.Create(s.Context(), obj, client.FieldOwner("rss-controller")))
	}
	Eventually(s.T, func() error {
		return Want("running pods", len(s.Cluster.Pods(s.T, s.Namespace, client.MatchingFields{"status.phase": "Running"})), 5)
	})
	Eventually(s.T, func() error {
		rss := s.RSS()
		rss.Status = status
		return s.Cluster.Status().Update(s.Context(), rss)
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

	running, lagging, upgrading := shuffletest.NewService(t, c), shuffletest.NewService(t, c), shuffletest.NewService(t, c)
	older := func(set *appsv1.StatefulSet) { set.Spec.Template.Spec.Containers[0].Image = "uniffle:0.9.1" }
	installAsUpstream(running.Edit(`{shuffleServer: {upgradeStrategy: {type: FullRestart}}}`), v1alpha1.RemoteShuffleServiceStatus{Phase: v1alpha1.Running}, func(set *appsv1.StatefulSet) {
		set.Spec.UpdateStrategy = server.Partitioned(0)
	})
	installAsUpstream(lagging, v1alpha1.RemoteShuffleServiceStatus{Phase: v1alpha1.Running}, older)
	installAsUpstream(upgrading.Edit(`{shuffleServer: {upgradeStrategy: {type: FullRestart}}}`), v1alpha1.RemoteShuffleServiceStatus{
		Phase: v1alpha1.Upgrading, DeletedKeys: []string{"revision/" + shuffletest.ServerSet + "-1/192.0.2.1:19997"},
	}, func(*appsv1.StatefulSet) {})
	deleted, frozen := shuffletest.NewService(t, c), shuffletest.NewService(t, c).Edit(`{coordinator: {sync: false}}`)
	for _, s := range []*shuffletest.Service{deleted, frozen} {
		installAsUpstream(s, v1alpha1.RemoteShuffleServiceStatus{Phase: v1alpha1.Running}, func(*appsv1.StatefulSet) {})
	}
	runningPods, laggingPods, restarting := running.UIDs(), lagging.UIDs(), upgrading.Servers()

	running.AwaitCondition("Ready", "UpstreamOperatorLive")
	Must(t, c.Delete(t.Context(), lease))
	running.AwaitCondition("Ready", "UpstreamWebhooksRemain")
	Must(t, Want("labels before the takeover", len(Read[appsv1.StatefulSet](t, c, running.Namespace, shuffletest.ServerSet).Labels), 2))
	Must(t, c.Delete(t.Context(), hooks))

	running.Settle().AwaitCondition("ExclusionEffective", "CoordinatorsAdopted")
	running.AwaitExcluded()
	running.Edit(`{shuffleServer: {sync: true}}`).Apply().Settle().SawEverything()
	lagging.AwaitCondition("ServersSynced", "AwaitingSync")
	lagging.SawEverything()
	Must(t, errors.Join(Want("the pods", running.UIDs(), runningPods), Want("the pods of the lagging one", lagging.UIDs(), laggingPods)))
	for _, name := range []string{"rss-coordinator-demo-0", "rss-coordinator-demo-1"} {
		Must(t, Want("the probe of "+name, Read[appsv1.Deployment](t, c, running.Namespace, name).Spec.Template.Spec.Containers[0].ReadinessProbe, nil))
	}

	upgrading.Settle()
	for i := range restarting {
		Must(t, Want("whether "+restarting[i].Name+" was restarted", Gone(t, c, &restarting[i])() == nil, i != 1))
	}

	frozen.AwaitCondition("ExclusionEffective", "CoordinatorsAwaitSync")
	frozen.Edit(`{coordinator: {sync: true, image: "uniffle:0.10.1"}}`).Apply().AwaitCondition("ExclusionEffective", "ExclusionEffective")

	last := deleted.Settle().Hold(0, "app")
	Must(t, c.Delete(t.Context(), deleted.RSS()))
	deleted.AwaitDrains("0:Queued", "1:Queued", "2:Queued")
	_, err := standin.StartApp(t.Context(), deleted.Coordinator(0), "app")
	Must(t, err)
	deleted.End(last, "app")
	Eventually(t, func() error { return errors.Join(Gone(t, c, last)(), Want("lost data", len(deleted.LostData()), 0)) })

	// The first drain restarts the coordinators, as only then do they read the right file.
	busy := running.Hold(0, "app")
	running.AwaitRetryLater(func() error { return running.Evict(busy) }, "to end")
	running.AwaitCondition("ExclusionEffective", "ExclusionEffective")
	running.End(busy, "app")
	running.Edit(shuffletest.Upgraded).Apply().Settle().AwaitImages("0.10.1 0.10.1 0.10.1")
	Must(t, errors.Join(Want("whether servers have a probe", running.Server(0).Spec.Containers[0].ReadinessProbe != nil, true), Want("lost data", len(running.LostData()), 0)))
}

func TestTakeoverRemovesWhatTheSpecNoLongerCallsFor(t *testing.T) {
	c := bin.Start(t, "--replicas", "0")
	// With no webhook to refuse them, the objects are as another operator left them.
	Must(t, c.Delete(t.Context(), &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "keelson-shuffle"}}))
	shrunk, deleted := shuffletest.NewService(t, c), shuffletest.NewService(t, c)
	deleted.Manifests[1].SetFinalizers([]string{"WaitingShuffleServer"})
	for _, s := range []*shuffletest.Service{shrunk, deleted} {
		installAsUpstream(s, v1alpha1.RemoteShuffleServiceStatus{Phase: v1alpha1.Running}, func(*appsv1.StatefulSet) {})
		s.Edit(`{coordinator: {count: 1}}`).Apply()
	}
	autoscaler := server.GenerateHPA(shrunk.RSS())
	autoscaler.Spec.MaxReplicas = 5
	rss := deleted.RSS()
	Must(t, errors.Join(c.Create(t.Context(), autoscaler), c.Delete(t.Context(), rss)))
	leftovers := []client.Object{
		rss, autoscaler,
		Read[appsv1.Deployment](t, c, shrunk.Namespace, "rss-coordinator-demo-1"),
		Read[corev1.Service](t, c, shrunk.Namespace, "rss-coordinator-demo-1-headless"),
	}

	c.Daemon(t, "--modules", "shuffle")
	for _, obj := range leftovers {
		Eventually(t, Gone(t, c, obj))
	}
}
