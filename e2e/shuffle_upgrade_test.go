package e2e

import (
	"errors"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

const upgraded = `{shuffleServer: {image: "` + secondImage + `"}}`

func (s *service) mountedConfig(pod *corev1.Pod, key string) string {
	i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == "configuration" })
	return Read[corev1.ConfigMap](s.T, s.c, s.namespace, pod.Spec.Volumes[i].ConfigMap.Name).Data[key]
}

func (s *service) recycle(ordinal int) {
	s.Helper()
	pod := s.server(ordinal)
	Eventually(s.T, func() error { return s.evict(pod) })
	Eventually(s.T, gone(s.T, s.c, pod))
	s.server(ordinal)
}

func TestUpgrades(t *testing.T) {
	runServiceCases(t, bin.Start(t), map[string]func(*service){
		"nine idle servers are upgraded without waiting for the one with a long app": func(s *service) {
			busy := s.edit(`{shuffleServer: {replicas: 10, drain: {maxParallel: 3}}}`).apply().settle().hold(9, "long")
			s.edit(upgraded).apply()
			Eventually(s.T, func() error {
				if draining := s.rss().Status.DrainingServers; draining > 3 {
					s.Fatalf("%d servers drain at once", draining)
				}
				return Want("the images", s.images(), strings.Repeat("0.10.1 ", 9)+"0.10.0")
			})
			s.awaitDrains("9:Emptying")
			Must(s.T, Want("the phase", s.rss().Status.Phase, v1alpha1.Upgrading))
			s.end(busy, "long")
			s.settle().awaitImages(strings.Repeat("0.10.1 ", 9) + "0.10.1")
		},
		"with one drain at a time, idle servers go before a busy one": func(s *service) {
			busy := s.apply().settle().hold(2, "long")
			s.edit(upgraded).apply().awaitImages("0.10.1 0.10.1 0.10.0")
			s.end(busy, "long")
			s.settle().awaitImages("0.10.1 0.10.1 0.10.1")
		},
		"a partition keeps the lower servers on the old template, also when they are evicted": func(s *service) {
			s.apply().settle().edit(upgraded).edit(`{shuffleServer: {upgradeStrategy: {type: PartitionUpgrade, partition: 2}}}`).apply().settle()
			s.recycle(1)
			s.recycle(2)
			s.settle().awaitImages("0.10.0 0.10.0 0.10.1")
			s.edit(`{shuffleServer: {upgradeStrategy: {partition: 1}}}`).apply().settle().awaitImages("0.10.0 0.10.1 0.10.1")
		},
		"specific names limit only the upgrade, and a stranger among them is reported": func(s *service) {
			s.apply().settle().edit(upgraded)
			s.edit(`{shuffleServer: {upgradeStrategy: {type: SpecificUpgrade, specificNames: [rss-shuffle-server-demo-1, stranger]}}}`).apply()
			s.awaitCondition("ServersSynced", "UnknownServers")
			Must(s.T, errors.Join(Want("the phase", s.rss().Status.Phase, v1alpha1.Running), contains(s.rss().Status.Reason, "stranger")))
			s.recycle(0)
			s.awaitImages("0.10.0 0.10.1 0.10.0")
			s.edit(`{shuffleServer: {replicas: 1}}`).apply().awaitImages("0.10.0")
		},
		"a full restart replaces each server once, one at a time, on the applied template": func(s *service) {
			s.edit(`{shuffleServer: {sync: false, upgradeStrategy: {type: FullRestart}}}`).apply().settle()
			busy := s.hold(2, "app")
			s.edit(upgraded).edit(`{shuffleServer: {sync: true}}`).apply().awaitDrains("2:Emptying")
			s.end(busy, "app")
			s.settle().awaitImages("0.10.1 0.10.1 0.10.1")
			before := s.servers()
			s.edit(`{shuffleServer: {sync: false}}`).apply().settle().edit(`{shuffleServer: {sync: true}}`).apply().settle()
			for i := range before {
				Must(s.T, gone(s.T, s.c, &before[i])())
			}
		},
		"a bad image stops at one server, and can be rolled back": func(s *service) {
			untouched := s.apply().settle().server(0)
			s.edit(`{shuffleServer: {image: "uniffle:broken"}}`).apply().awaitImages("0.10.0 0.10.0 broken")
			s.sawEverything()
			s.awaitDrains("0:Queued", "1:Queued")
			Must(s.T, Want("the phase", s.rss().Status.Phase, v1alpha1.Upgrading))
			s.c.Annotate(s.T, s.rss(), "note", "metadata can be edited")
			s.edit(`{shuffleServer: {image: "` + firstImage + `", replicas: 4}}`).apply().settle().awaitImages("0.10.0 0.10.0 0.10.0 0.10.0")
			Must(s.T, Want("whether server 0 was left alone", s.server(0).UID, untouched.UID))
		},
		"re-applying the manifests and reordering the properties restart nothing": func(s *service) {
			before := s.edit(`{shuffleServer: {upgradeStrategy: {type: FullRestart}}}`).apply().settle().uids()
			s.editFile("server.conf", func(text string) string {
				lines := strings.Split(strings.TrimSpace(text), "\n")
				slices.Reverse(lines)
				return "# reordered\r\n" + strings.ReplaceAll(strings.Join(lines, "\r\n"), " ", " = ")
			})
			for range 3 {
				s.apply().sawEverything()
			}
			Must(s.T, errors.Join(s.atRest(), Want("the pods", s.uids(), before), contains(s.mountedConfig(s.server(0), "server.conf"), "# reordered")))
			user, _, _ := unstructured.NestedString(s.manifests[0].Object, "data", "server.conf")
			Must(s.T, Want("the user's own file", Read[corev1.ConfigMap](s.T, s.c, s.namespace, "uniffle").Data["server.conf"], user))
		},
		"a config edit rolls coordinators, and waits for sync on servers": func(s *service) {
			s.edit(`{shuffleServer: {sync: false}}`).apply().settle()
			coordinators, server := []*corev1.Pod{s.coordinator(0), s.coordinator(1)}, s.server(0)
			for _, file := range []string{"coordinator.conf", "server.conf"} {
				s.editFile(file, func(text string) string { return text + "rss.tuned 1\n" })
			}
			s.edit(`{shuffleServer: {rpcPort: 20001}}`).apply().awaitCondition("ServersSynced", "AwaitingSync")
			for _, pod := range coordinators {
				Eventually(s.T, gone(s.T, s.c, pod))
			}
			s.sawEverything()
			Must(s.T, errors.Join(Want("the server", s.server(0).UID, server.UID), contains(s.mountedConfig(server, "server.conf"), "rss.rpc.server.port 19997")))
			s.edit(`{shuffleServer: {sync: true}}`).apply().settle()
			Must(s.T, contains(s.mountedConfig(s.server(0), "server.conf"), "rss.rpc.server.port 20001", "rss.tuned 1"))
			Eventually(s.T, func() error {
				var all corev1.ConfigMapList
				return errors.Join(s.c.List(s.Context(), &all, client.InNamespace(s.namespace), client.HasLabels{"keelson.io/uniffle-config"}), Want("copies", len(all.Items), 2))
			})
		},
		"coordinators roll one at a time, so a bad image leaves one serving": func(s *service) {
			second := s.apply().settle().coordinator(1)
			s.edit(`{coordinator: {image: "uniffle:broken"}}`).apply().awaitReason("Pod rss-coordinator-demo-0-", "ImagePullBackOff")
			s.sawEverything()
			Must(s.T, Want("the second image", Read[appsv1.Deployment](s.T, s.c, s.namespace, "rss-coordinator-demo-1").Spec.Template.Spec.Containers[0].Image, firstImage))
			s.edit(`{coordinator: {image: "` + firstImage + `"}}`).apply().settle()
			Must(s.T, Want("the second coordinator", s.coordinator(1).UID, second.UID))
		},
	})
}
