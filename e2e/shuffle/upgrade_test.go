package shuffle_test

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
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

func TestUpgrades(t *testing.T) {
	shuffletest.RunCases(t, bin.Start(t), map[string]func(*shuffletest.Service){
		"nine idle servers are upgraded without waiting for the one with a long app": func(s *shuffletest.Service) {
			busy := s.Edit(`{shuffleServer: {replicas: 10, drain: {maxParallel: 3}}}`).Apply().Settle().Hold(9, "long")
			s.Edit(shuffletest.Upgraded).Apply()
			Eventually(s.T, func() error {
				if draining := s.RSS().Status.DrainingServers; draining > 3 {
					s.Fatalf("%d servers drain at once", draining)
				}
				return Want("the images", s.Images(), strings.Repeat("0.10.1 ", 9)+"0.10.0")
			})
			s.AwaitDrains("9:Emptying")
			Must(s.T, Want("the phase", s.RSS().Status.Phase, v1alpha1.Upgrading))
			s.End(busy, "long")
			s.Settle().AwaitImages(strings.Repeat("0.10.1 ", 9) + "0.10.1")
		},
		"with one drain at a time, idle servers go before a busy one": func(s *shuffletest.Service) {
			busy := s.Apply().Settle().Hold(2, "long")
			s.Edit(shuffletest.Upgraded).Apply().AwaitImages("0.10.1 0.10.1 0.10.0")
			s.End(busy, "long")
			s.Settle().AwaitImages("0.10.1 0.10.1 0.10.1")
		},
		"a partition keeps the lower servers on the old template, also when they are evicted": func(s *shuffletest.Service) {
			s.Apply().Settle().Edit(shuffletest.Upgraded).Edit(`{shuffleServer: {upgradeStrategy: {type: PartitionUpgrade, partition: 2}}}`).Apply().Settle()
			s.Recycle(1)
			s.Recycle(2)
			s.Settle().AwaitImages("0.10.0 0.10.0 0.10.1")
			s.Edit(`{shuffleServer: {upgradeStrategy: {partition: 1}}}`).Apply().Settle().AwaitImages("0.10.0 0.10.1 0.10.1")
		},
		"specific names limit only the upgrade, and a stranger among them is reported": func(s *shuffletest.Service) {
			s.Apply().Settle().Edit(shuffletest.Upgraded)
			s.Edit(`{shuffleServer: {upgradeStrategy: {type: SpecificUpgrade, specificNames: [rss-shuffle-server-demo-1, stranger]}}}`).Apply()
			s.AwaitCondition("ServersSynced", "UnknownServers")
			Must(s.T, errors.Join(Want("the phase", s.RSS().Status.Phase, v1alpha1.Running), Contains(s.RSS().Status.Reason, "stranger")))
			s.Recycle(0)
			s.AwaitImages("0.10.0 0.10.1 0.10.0")
			s.Edit(`{shuffleServer: {replicas: 1}}`).Apply().AwaitImages("0.10.0")
		},
		"a full restart replaces each server once, one at a time, on the applied template": func(s *shuffletest.Service) {
			s.Edit(`{shuffleServer: {sync: false, upgradeStrategy: {type: FullRestart}}}`).Apply().Settle()
			busy := s.Hold(2, "app")
			s.Edit(shuffletest.Upgraded).Edit(`{shuffleServer: {sync: true}}`).Apply().AwaitDrains("2:Emptying")
			s.End(busy, "app")
			s.Settle().AwaitImages("0.10.1 0.10.1 0.10.1")
			before := s.Servers()
			s.Edit(`{shuffleServer: {sync: false}}`).Apply().Settle().Edit(`{shuffleServer: {sync: true}}`).Apply().Settle()
			for i := range before {
				Must(s.T, Gone(s.T, s.Cluster, &before[i])())
			}
		},
		"a bad image stops at one server, and can be rolled back": func(s *shuffletest.Service) {
			untouched := s.Apply().Settle().Server(0)
			s.Edit(`{shuffleServer: {image: "uniffle:broken"}}`).Apply().AwaitImages("0.10.0 0.10.0 broken")
			s.SawEverything()
			s.AwaitDrains("0:Queued", "1:Queued")
			Must(s.T, Want("the phase", s.RSS().Status.Phase, v1alpha1.Upgrading))
			s.Cluster.Annotate(s.T, s.RSS(), "note", "metadata can be edited")
			s.Edit(`{shuffleServer: {image: "` + shuffletest.FirstImage + `", replicas: 4}}`).Apply().Settle().AwaitImages("0.10.0 0.10.0 0.10.0 0.10.0")
			Must(s.T, Want("whether server 0 was left alone", s.Server(0).UID, untouched.UID))
		},
		"re-applying the manifests and reordering the properties restart nothing": func(s *shuffletest.Service) {
			before := s.Edit(`{shuffleServer: {upgradeStrategy: {type: FullRestart}}}`).Apply().Settle().UIDs()
			s.EditFile("server.conf", func(text string) string {
				lines := strings.Split(strings.TrimSpace(text), "\n")
				slices.Reverse(lines)
				return "# reordered\r\n" + strings.ReplaceAll(strings.Join(lines, "\r\n"), " ", " = ")
			})
			for range 3 {
				s.Apply().SawEverything()
			}
			Must(s.T, errors.Join(s.AtRest(), Want("the pods", s.UIDs(), before), Contains(s.MountedConfig(s.Server(0), "server.conf"), "# reordered")))
			user, _, _ := unstructured.NestedString(s.Manifests[0].Object, "data", "server.conf")
			Must(s.T, Want("the user's own file", Read[corev1.ConfigMap](s.T, s.Cluster, s.Namespace, "uniffle").Data["server.conf"], user))
		},
		"a config edit rolls coordinators, and waits for sync on servers": func(s *shuffletest.Service) {
			s.Edit(`{shuffleServer: {sync: false}}`).Apply().Settle()
			coordinators, server := []*corev1.Pod{s.Coordinator(0), s.Coordinator(1)}, s.Server(0)
			for _, file := range []string{"coordinator.conf", "server.conf"} {
				s.EditFile(file, func(text string) string { return text + "rss.tuned 1\n" })
			}
			s.Edit(`{shuffleServer: {rpcPort: 20001}}`).Apply().AwaitCondition("ServersSynced", "AwaitingSync")
			for _, pod := range coordinators {
				Eventually(s.T, Gone(s.T, s.Cluster, pod))
			}
			s.SawEverything()
			Must(s.T, errors.Join(Want("the server", s.Server(0).UID, server.UID), Contains(s.MountedConfig(server, "server.conf"), "rss.rpc.server.port 19997")))
			s.Edit(`{shuffleServer: {sync: true}}`).Apply().Settle()
			Must(s.T, Contains(s.MountedConfig(s.Server(0), "server.conf"), "rss.rpc.server.port 20001", "rss.tuned 1"))
			Eventually(s.T, func() error {
				var all corev1.ConfigMapList
				return errors.Join(s.Cluster.List(s.Context(), &all, client.InNamespace(s.Namespace), client.HasLabels{"keelson.io/uniffle-config"}), Want("copies", len(all.Items), 2))
			})
		},
		"coordinators roll one at a time, so a bad image leaves one serving": func(s *shuffletest.Service) {
			second := s.Apply().Settle().Coordinator(1)
			s.Edit(`{coordinator: {image: "uniffle:broken"}}`).Apply().AwaitReason("Pod rss-coordinator-demo-0-", "ImagePullBackOff")
			s.SawEverything()
			Must(s.T, Want("the second image", Read[appsv1.Deployment](s.T, s.Cluster, s.Namespace, "rss-coordinator-demo-1").Spec.Template.Spec.Containers[0].Image, shuffletest.FirstImage))
			s.Edit(`{coordinator: {image: "` + shuffletest.FirstImage + `"}}`).Apply().Settle()
			Must(s.T, Want("the second coordinator", s.Coordinator(1).UID, second.UID))
		},
	})
}
