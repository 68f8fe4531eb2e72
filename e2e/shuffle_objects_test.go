package e2e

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
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

func TestShuffleObjects(t *testing.T) {
	runServiceCases(t, bin.Start(t), map[string]func(*service){
		"a resource becomes coordinators, servers and managed properties, and runs": func(s *service) {
			s.manifests[1].SetFinalizers([]string{"example.com/backup"})
			rss := s.apply().settle().rss()
			Must(s.T, errors.Join(
				Want("ready coordinators", rss.Status.ReadyCoordinators, 2), Want("ready servers", rss.Status.ReadyServers, 3),
				Want("finalizers", fmt.Sprint(rss.Finalizers), "[example.com/backup WaitingShuffleServer]"),
				Want("the cluster IP", Read[corev1.Service](s.T, s.c, s.namespace, "rss-coordinator-demo-1-headless").Spec.ClusterIP, "None"),
				contains(s.mountedConfig(s.coordinator(0), "coordinator.conf"), "rss.coordinator.exclude.nodes.file.path /config/exclude_nodes\n"),
				contains(s.mountedConfig(s.server(2), "server.conf"), "rss.storage.type MEMORY_LOCALFILE\n", "rss.storage.basePath /data1/rssdata\n",
					"rss.coordinator.quorum rss-coordinator-demo-0-headless:19997,rss-coordinator-demo-1-headless:19997\n")))
		},
		"a missing ConfigMap or key is named, and clears by itself": func(s *service) {
			whole := s.manifests[0].DeepCopy()
			s.c.ApplyAll(s.T, s.manifests[1])
			s.awaitCondition("Ready", "ConfigMapMissing")
			unstructured.RemoveNestedField(s.manifests[0].Object, "data", "server.conf")
			s.apply().awaitCondition("Ready", "ConfigMapInvalid")
			Must(s.T, errors.Join(contains(s.rss().Status.Reason, "uniffle", "server.conf"), Want("the phase", s.rss().Status.Phase, v1alpha1.Pending)))
			s.c.ApplyAll(s.T, whole)
			s.settle()
		},
		"deleted and edited objects are repaired, and what others added stays": func(s *service) {
			s.apply().settle()
			account := Read[corev1.ServiceAccount](s.T, s.c, s.namespace, serverSet)
			s.c.Merge(s.T, account, `{"imagePullSecrets":[{"name":"theirs"}]}`)
			s.c.Merge(s.T, Read[corev1.Service](s.T, s.c, s.namespace, "rss-coordinator-demo-0-headless"), `{"metadata":{"labels":{"theirs":"x"}},"spec":{"selector":{"app":"wrong"}}}`)
			s.c.Merge(s.T, Read[appsv1.StatefulSet](s.T, s.c, s.namespace, serverSet), `{"metadata":{"annotations":{"theirs":"x"}},"spec":{"template":{"spec":{"hostname":"wrong"}}}}`)
			for _, obj := range []client.Object{
				s.exclusions(), Read[policyv1.PodDisruptionBudget](s.T, s.c, s.namespace, serverSet), Read[appsv1.Deployment](s.T, s.c, s.namespace, "rss-coordinator-demo-1"),
			} {
				Must(s.T, s.c.Delete(s.Context(), obj))
				Eventually(s.T, func() error { return s.c.Get(s.Context(), client.ObjectKeyFromObject(obj), obj) })
			}
			Eventually(s.T, func() error {
				service, set := Read[corev1.Service](s.T, s.c, s.namespace, "rss-coordinator-demo-0-headless"), Read[appsv1.StatefulSet](s.T, s.c, s.namespace, serverSet)
				return errors.Join(Want("the selector", service.Spec.Selector["app"], "rss-coordinator-demo-0"), Want("their label", service.Labels["theirs"], "x"),
					Want("the hostname", set.Spec.Template.Spec.Hostname, ""), Want("their annotation", set.Annotations["theirs"], "x"))
			})
			s.settle().sawEverything()
			Must(s.T, Want("their pull secrets", len(Read[corev1.ServiceAccount](s.T, s.c, s.namespace, serverSet).ImagePullSecrets), 1))
		},
		"surplus coordinators, node ports and autoscalers are pruned": func(s *service) {
			s.edit(`{coordinator: {rpcNodePort: [30001, 30011], httpNodePort: [30002, 30012]}, shuffleServer: {autoscaler: {enable: true, hpaSpec: {maxReplicas: 2}}}}`).apply().settle()
			surplus := []client.Object{
				Read[autoscalingv2.HorizontalPodAutoscaler](s.T, s.c, s.namespace, serverSet), Read[appsv1.Deployment](s.T, s.c, s.namespace, "rss-coordinator-demo-1"),
			}
			for _, suffix := range []string{"0", "1", "1-headless"} {
				surplus = append(surplus, Read[corev1.Service](s.T, s.c, s.namespace, "rss-coordinator-demo-"+suffix))
			}
			s.edit(`{coordinator: {count: 1, rpcNodePort: null, httpNodePort: null}, shuffleServer: {autoscaler: null}}`).apply().settle()
			for _, obj := range surplus {
				Eventually(s.T, gone(s.T, s.c, obj))
			}
		},
		"volume claims reach the servers, and cannot change": func(s *service) {
			const claims = `{shuffleServer: {volumeClaimTemplates: [{volumeNameTemplate: %s, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`
			s.edit(fmt.Sprintf(claims, "disk")).apply()
			Read[corev1.PersistentVolumeClaim](s.T, s.c, s.namespace, "disk-"+serverSet+"-0")
			Must(s.T, refused(manifest.Apply(s.Context(), s.c, s.edit(fmt.Sprintf(claims, "other")).manifests[1]), "spec.shuffleServer.volumeClaimTemplates", "immutable"))
		},
		"a line of equals signs blocks nothing": func(s *service) {
			s.set("server.conf", "=====").apply().settle()
		},
		"scheduling fields reach both roles": func(s *service) {
			class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}, Value: 7}
			Must(s.T, s.c.Create(s.Context(), class))
			role := `{priorityClassName: ` + class.Name + `, schedulerName: keelson, terminationGracePeriodSeconds: 77,
				topologySpreadConstraints: [{maxSkew: 2, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]}`
			s.edit(`{coordinator: ` + role + `, shuffleServer: ` + role + `}`).apply().settle()
			for _, pod := range []*corev1.Pod{s.coordinator(0), s.server(0)} {
				got := fmt.Sprintln(*pod.Spec.Priority, pod.Spec.SchedulerName, *pod.Spec.TerminationGracePeriodSeconds, len(pod.Spec.TopologySpreadConstraints))
				Must(s.T, Want("the fields of "+pod.Name, got, "7 keelson 77 1\n"))
			}
		},
		"kubectl scale works, within the limit": func(s *service) {
			rss, scale := s.apply().settle().rss(), &autoscalingv1.Scale{}
			Must(s.T, s.c.SubResource("scale").Get(s.Context(), rss, scale))
			Must(s.T, Want("the scale", fmt.Sprint(scale.Status), "{3 app="+serverSet+",uniffle.apache.org/shuffle-server=true}"))
			resize := func(replicas int) error {
				patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas))
				return s.c.SubResource("scale").Patch(s.Context(), rss, patch, client.WithSubResourceBody(&autoscalingv1.Scale{}))
			}
			Must(s.T, errors.Join(refused(resize(1001), "1000"), resize(2)))
			s.awaitImages("0.10.0 0.10.0")
		},
		"a minAvailable that is no number and no percentage is refused": func(s *service) {
			for _, value := range []string{"half", "101%", "-1", `"2"`, "4294967297"} {
				s.edit(`{shuffleServer: {drain: {minAvailable: ` + value + `}}}`)
				Must(s.T, refused(manifest.Apply(s.Context(), s.c, s.manifests[1]), "drain.minAvailable"))
			}
		},
		"a bad spec is refused with each field named": func(s *service) {
			s.edit(`{coordinator: {count: 0, runtimeClassName: absent}, shuffleServer: {upgradeStrategy: {type: Sideways}}}`)
			Must(s.T, refused(manifest.Apply(s.Context(), s.c, s.manifests[1]),
				"spec.coordinator.count", "spec.coordinator.runtimeClassName", "spec.shuffleServer.upgradeStrategy.type"))
		},
		"a ConfigMap without rss-env.sh draws a warning": func(s *service) {
			unstructured.RemoveNestedField(s.manifests[0].Object, "data", "rss-env.sh")
			s.c.ApplyAll(s.T, s.manifests[0])
			body, err := s.manifests[1].MarshalJSON()
			result := s.c.Kube.Discovery().RESTClient().Post().AbsPath("/apis/uniffle.apache.org/v1alpha1/namespaces", s.namespace, "remoteshuffleservices").Body(body).Do(s.Context())
			Must(s.T, errors.Join(err, result.Error(), contains(fmt.Sprint(result.Warnings()), "no rss-env.sh")))
		},
		"a StatefulSet of the same name that is not ours is left alone": func(s *service) {
			theirs := &appsv1.StatefulSet{}
			theirs.Namespace, theirs.Name = s.namespace, serverSet
			theirs.Spec.Selector, theirs.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: map[string]string{"a": "b"}}, map[string]string{"a": "b"}
			theirs.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: "theirs"}}
			Must(s.T, s.c.Create(s.Context(), theirs))
			s.apply().awaitCondition("Ready", "NameTaken")
			Must(s.T, Want("its generation", Read[appsv1.StatefulSet](s.T, s.c, s.namespace, serverSet).Generation, 1))
		},
	})
}

func TestAnIdleReconcileWritesNothing(t *testing.T) {
	c := bin.Start(t, "--replicas", "0")
	keelson := c.Daemon(t, "--modules", "shuffle")
	s := newService(t, c).edit(`{coordinator: {hostPathMounts: {/a: /a, /b: /b, /c: /c}, securityContext: {fsGroup: 1}}}`).apply().settle()
	s.sawEverything()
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
		want, passes := writes(), func() float64 {
			return c.Scrape(t, keelson).Sum("controller_runtime_reconcile_total", "result", "requeue_after")
		}
		before := passes()
		c.Annotate(t, s.rss(), "nudge", fmt.Sprint(before))
		want["remoteshuffleservices"]++
		Eventually(t, func() error { return Want("whether a pass ran", passes() > before, true) })
		return Want("writes", fmt.Sprint(writes()), fmt.Sprint(want))
	})
}
