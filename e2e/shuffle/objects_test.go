package shuffle_test

import (
	"errors"
	"fmt"
	"maps"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/manifest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

func TestShuffleObjects(t *testing.T) {
	shuffletest.RunCases(t, bin.Start(t), map[string]func(*shuffletest.Service){
		"a resource becomes coordinators, servers and managed properties, and runs": func(s *shuffletest.Service) {
			s.Manifests[1].SetFinalizers([]string{"example.com/backup"})
			rss := s.Apply().Settle().RSS()
			Must(s.T, errors.Join(
				Want("ready coordinators", rss.Status.ReadyCoordinators, 2), Want("ready servers", rss.Status.ReadyServers, 3),
				Want("finalizers", fmt.Sprint(rss.Finalizers), "[example.com/backup WaitingShuffleServer]"),
				Want("the cluster IP", Read[corev1.Service](s.T, s.Cluster, s.Namespace, "rss-coordinator-demo-1-headless").Spec.ClusterIP, "None"),
				Contains(s.MountedConfig(s.Coordinator(0), "coordinator.conf"), "rss.coordinator.exclude.nodes.file.path /config/exclude_nodes\n"),
				Contains(s.MountedConfig(s.Server(2), "server.conf"), "rss.storage.type MEMORY_LOCALFILE\n", "rss.storage.basePath /data1/rssdata\n",
					"rss.coordinator.quorum rss-coordinator-demo-0-headless:19997,rss-coordinator-demo-1-headless:19997\n")))
		},
		"a missing ConfigMap or key is named, and clears by itself": func(s *shuffletest.Service) {
			whole := s.Manifests[0].DeepCopy()
			s.Cluster.ApplyAll(s.T, s.Manifests[1])
			s.AwaitCondition("Ready", "ConfigMapMissing")
			unstructured.RemoveNestedField(s.Manifests[0].Object, "data", "server.conf")
			s.Apply().AwaitCondition("Ready", "ConfigMapInvalid")
			Must(s.T, errors.Join(Contains(s.RSS().Status.Reason, "uniffle", "server.conf"), Want("the phase", s.RSS().Status.Phase, v1alpha1.Pending)))
			s.Cluster.ApplyAll(s.T, whole)
			s.Settle()
		},
		"deleted and edited objects are repaired, and what others added stays": func(s *shuffletest.Service) {
			s.Apply().Settle()
			account := Read[corev1.ServiceAccount](s.T, s.Cluster, s.Namespace, shuffletest.ServerSet)
			s.Cluster.Merge(s.T, account, `{"imagePullSecrets":[{"name":"theirs"}]}`)
			s.Cluster.Merge(s.T, Read[corev1.Service](s.T, s.Cluster, s.Namespace, "rss-coordinator-demo-0-headless"), `{"metadata":{"labels":{"theirs":"x"}},"spec":{"selector":{"app":"wrong"}}}`)
			s.Cluster.Merge(s.T, Read[appsv1.StatefulSet](s.T, s.Cluster, s.Namespace, shuffletest.ServerSet), `{"metadata":{"annotations":{"theirs":"x"}},"spec":{"template":{"spec":{"hostname":"wrong"}}}}`)
			for _, obj := range []client.Object{
				s.Exclusions(), Read[policyv1.PodDisruptionBudget](s.T, s.Cluster, s.Namespace, shuffletest.ServerSet), Read[appsv1.Deployment](s.T, s.Cluster, s.Namespace, "rss-coordinator-demo-1"),
			} {
				Must(s.T, s.Cluster.Delete(s.Context(), obj))
				Eventually(s.T, func() error { return s.Cluster.Get(s.Context(), client.ObjectKeyFromObject(obj), obj) })
			}
			Eventually(s.T, func() error {
				service, set := Read[corev1.Service](s.T, s.Cluster, s.Namespace, "rss-coordinator-demo-0-headless"), Read[appsv1.StatefulSet](s.T, s.Cluster, s.Namespace, shuffletest.ServerSet)
				return errors.Join(Want("the selector", service.Spec.Selector["app"], "rss-coordinator-demo-0"), Want("their label", service.Labels["theirs"], "x"),
					Want("the hostname", set.Spec.Template.Spec.Hostname, ""), Want("their annotation", set.Annotations["theirs"], "x"))
			})
			s.Settle().SawEverything()
			Must(s.T, Want("their pull secrets", len(Read[corev1.ServiceAccount](s.T, s.Cluster, s.Namespace, shuffletest.ServerSet).ImagePullSecrets), 1))
		},
		"surplus coordinators, node ports and autoscalers are pruned": func(s *shuffletest.Service) {
			s.Edit(`{coordinator: {rpcNodePort: [30001, 30011], httpNodePort: [30002, 30012]}, shuffleServer: {autoscaler: {enable: true, hpaSpec: {maxReplicas: 2}}}}`).Apply().Settle()
			surplus := []client.Object{
				Read[autoscalingv2.HorizontalPodAutoscaler](s.T, s.Cluster, s.Namespace, shuffletest.ServerSet), Read[appsv1.Deployment](s.T, s.Cluster, s.Namespace, "rss-coordinator-demo-1"),
			}
			for _, suffix := range []string{"0", "1", "1-headless"} {
				surplus = append(surplus, Read[corev1.Service](s.T, s.Cluster, s.Namespace, "rss-coordinator-demo-"+suffix))
			}
			s.Edit(`{coordinator: {count: 1, rpcNodePort: null, httpNodePort: null}, shuffleServer: {autoscaler: null}}`).Apply().Settle()
			for _, obj := range surplus {
				Eventually(s.T, Gone(s.T, s.Cluster, obj))
			}
		},
		"volume claims reach the servers, and cannot change": func(s *shuffletest.Service) {
			const claims = `{shuffleServer: {volumeClaimTemplates: [{volumeNameTemplate: %s, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`
			s.Edit(fmt.Sprintf(claims, "disk")).Apply()
			Read[corev1.PersistentVolumeClaim](s.T, s.Cluster, s.Namespace, "disk-"+shuffletest.ServerSet+"-0")
			Must(s.T, Refused(manifest.Apply(s.Context(), s.Cluster, s.Edit(fmt.Sprintf(claims, "other")).Manifests[1]), "spec.shuffleServer.volumeClaimTemplates", "immutable"))
		},
		"a line of equals signs blocks nothing": func(s *shuffletest.Service) {
			s.Set("server.conf", "=====").Apply().Settle()
		},
		"scheduling fields reach both roles": func(s *shuffletest.Service) {
			class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}, Value: 7}
			Must(s.T, s.Cluster.Create(s.Context(), class))
			role := `{priorityClassName: ` + class.Name + `, schedulerName: keelson, terminationGracePeriodSeconds: 77,
				topologySpreadConstraints: [{maxSkew: 2, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]}`
			s.Edit(`{coordinator: ` + role + `, shuffleServer: ` + role + `}`).Apply().Settle()
			for _, pod := range []*corev1.Pod{s.Coordinator(0), s.Server(0)} {
				got := fmt.Sprintln(*pod.Spec.Priority, pod.Spec.SchedulerName, *pod.Spec.TerminationGracePeriodSeconds, len(pod.Spec.TopologySpreadConstraints))
				Must(s.T, Want("the fields of "+pod.Name, got, "7 keelson 77 1\n"))
			}
		},
		"kubectl scale works, within the limit": func(s *shuffletest.Service) {
			rss, scale := s.Apply().Settle().RSS(), &autoscalingv1.Scale{}
			Must(s.T, s.Cluster.SubResource("scale").Get(s.Context(), rss, scale))
			Must(s.T, Want("the scale", fmt.Sprint(scale.Status), "{3 app="+shuffletest.ServerSet+",uniffle.apache.org/shuffle-server=true}"))
			resize := func(replicas int) error {
				patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas))
				return s.Cluster.SubResource("scale").Patch(s.Context(), rss, patch, client.WithSubResourceBody(&autoscalingv1.Scale{}))
			}
			Must(s.T, errors.Join(Refused(resize(1001), "1000"), resize(2)))
			s.AwaitImages("0.10.0 0.10.0")
		},
		"a minAvailable that is no number and no percentage is refused": func(s *shuffletest.Service) {
			for _, value := range []string{"half", "101%", "-1", `"2"`, "4294967297"} {
				s.Edit(`{shuffleServer: {drain: {minAvailable: ` + value + `}}}`)
				Must(s.T, Refused(manifest.Apply(s.Context(), s.Cluster, s.Manifests[1]), "drain.minAvailable"))
			}
		},
		"a bad spec is refused with each field named": func(s *shuffletest.Service) {
			s.Edit(`{coordinator: {count: 0, runtimeClassName: absent}, shuffleServer: {upgradeStrategy: {type: Sideways}}}`)
			Must(s.T, Refused(manifest.Apply(s.Context(), s.Cluster, s.Manifests[1]),
				"spec.coordinator.count", "spec.coordinator.runtimeClassName", "spec.shuffleServer.upgradeStrategy.type"))
		},
		"a ConfigMap without rss-env.sh draws a warning": func(s *shuffletest.Service) {
			unstructured.RemoveNestedField(s.Manifests[0].Object, "data", "rss-env.sh")
			s.Cluster.ApplyAll(s.T, s.Manifests[0])
			body, err := s.Manifests[1].MarshalJSON()
			result := s.Cluster.Kube.Discovery().RESTClient().Post().AbsPath("/apis/uniffle.apache.org/v1alpha1/namespaces", s.Namespace, "remoteshuffleservices").Body(body).Do(s.Context())
			Must(s.T, errors.Join(err, result.Error(), Contains(fmt.Sprint(result.Warnings()), "no rss-env.sh")))
		},
		"a StatefulSet of the same name that is not ours is left alone": func(s *shuffletest.Service) {
			theirs := &appsv1.StatefulSet{}
			theirs.Namespace, theirs.Name = s.Namespace, shuffletest.ServerSet
			theirs.Spec.Selector, theirs.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: map[string]string{"a": "b"}}, map[string]string{"a": "b"}
			theirs.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: "theirs"}}
			Must(s.T, s.Cluster.Create(s.Context(), theirs))
			s.Apply().AwaitCondition("Ready", "NameTaken")
			Must(s.T, Want("its generation", Read[appsv1.StatefulSet](s.T, s.Cluster, s.Namespace, shuffletest.ServerSet).Generation, 1))
		},
	})
}

func TestAnIdleReconcileWritesNothing(t *testing.T) {
	c := bin.Start(t, "--replicas", "0")
	keelson := c.Daemon(t, "--modules", "shuffle")
	s := shuffletest.NewService(t, c).Edit(`{coordinator: {hostPathMounts: {/a: /a, /b: /b, /c: /c}, securityContext: {fsGroup: 1}}}`).Apply().Settle()
	s.SawEverything()
	writes := func() map[string]float64 {
		m, all := c.APIServerMetrics(t), map[string]float64{}
		for _, verb := range []string{"POST", "PUT", "PATCH", "APPLY", "DELETE"} {
			for resource, n := range m.By("apiserver_request_total", "resource", "verb", verb) {
				all[resource] += n
			}
		}
		maps.DeleteFunc(all, func(resource string, _ float64) bool { return resource == "leases" || resource == "events" })
		return all
	}
	// The controllers of the sandbox may still be finishing, so one quiet round is the proof.
	Eventually(t, func() error {
		want := writes()
		passes := func() float64 { return c.Scrape(t, keelson).Sum("keelson_shuffle_reconciles_total") }
		before := passes()
		c.Annotate(t, s.RSS(), "nudge", fmt.Sprint(before))
		want["remoteshuffleservices"]++
		Eventually(t, func() error { return Want("whether a pass ran", passes() > before, true) })
		return Want("writes", fmt.Sprint(writes()), fmt.Sprint(want))
	})
}
