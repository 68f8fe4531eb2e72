package shuffle_test

import (
	"fmt"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
)

const (
	// badEdit has a port that overflows 32 bits, beside changes that would restart or remove every pod.
	badEdit = `{"spec":{
		"coordinator":{"count":1,"image":"uniffle:0.10.1"},
		"shuffleServer":{"replicas":1,"image":"uniffle:0.10.1","sidecarContainers":[
			{"name":"sidecar","image":"sidecar","readinessProbe":{"tcpSocket":{"port":1999619996199}}}]}}}`
	badField = "spec.shuffleServer.sidecarContainers[0].readinessProbe.tcpSocket.port"
	// uncheckedLabel takes a resource out of the webhook's scope, as if the webhook were not installed.
	uncheckedLabel = "example.com/unchecked"
)

func exemptLabelledResources(t *testing.T, c *Cluster) {
	hooks := &admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "keelson-shuffle"}}
	patch := fmt.Appendf(nil, `{"webhooks":[{"name":"spec.shuffle.keelson.io",
		"objectSelector":{"matchExpressions":[{"key":%q,"operator":"DoesNotExist"}]}}]}`, uncheckedLabel)
	Must(t, c.Patch(t.Context(), hooks, client.RawPatch(types.StrategicMergePatchType, patch)))
}

func storeBadEdit(s *shuffletest.Service) {
	s.Cluster.Merge(s.T, s.Ref(), `{"metadata":{"labels":{%q:"true"}}}`, uncheckedLabel)
	Eventually(s.T, func() error { return s.Cluster.TryMerge(s.Context(), s.Ref(), badEdit) })
	s.Cluster.Merge(s.T, s.Ref(), `{"metadata":{"labels":{%q:null}}}`, uncheckedLabel)
}

// undecodableCase is one healthy service. prepare runs before it gets the bad edit, and check afterwards.
type undecodableCase struct{ prepare, check func(*shuffletest.Service) }

func undecodableCases() map[string]undecodableCase {
	return map[string]undecodableCase{
		"its condition names the field, and nothing of its spec is applied": {check: func(s *shuffletest.Service) {
			s.AwaitReason(badField)
			s.SawEverything()
			set := Read[appsv1.StatefulSet](s.T, s.Cluster, s.Namespace, shuffletest.ServerSet)
			Must(s.T, Want("the replicas", *set.Spec.Replicas, 3))
			Must(s.T, Want("the servers' image", set.Spec.Template.Spec.Containers[0].Image, shuffletest.FirstImage))
			Must(s.T, Want("drains", len(s.RSS().Status.Drains), 0))
			for index := range 2 {
				deployment := Read[appsv1.Deployment](s.T, s.Cluster, s.Namespace, fmt.Sprint("rss-coordinator-demo-", index))
				Must(s.T, Want("a coordinator's image", deployment.Spec.Template.Spec.Containers[0].Image, shuffletest.FirstImage))
			}
			// A budget that is no longer kept up to date could block evictions for good.
			budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "rss-coordinator-demo"}}
			Eventually(s.T, func() error {
				err := s.Cluster.Get(s.Context(), client.ObjectKeyFromObject(budget), budget)
				return Want("whether the coordinators' budget is gone", apierrors.IsNotFound(err), true)
			})
		}},
		"its servers stay guarded, and a drain finishes": {check: func(s *shuffletest.Service) {
			busy := s.Hold(0, "app")
			s.AwaitRetryLater(func() error { return s.Remove(busy) }, "to end")
			s.KeepsRefusing(busy, "to end")
			s.End(busy, "app")
			s.Recycle(0)
		}},
		"a scale-down that was under way finishes": {
			prepare: func(s *shuffletest.Service) {
				s.Hold(2, "app")
				s.Edit(`{shuffleServer: {replicas: 2}}`).Apply().AwaitDrains("2:Emptying")
			},
			check: func(s *shuffletest.Service) {
				s.End(s.Server(2), "app")
				s.AwaitImages("0.10.0 0.10.0")
				s.AwaitDrains()
			},
		},
		"it can be deleted, and its teardown waits for apps": {check: func(s *shuffletest.Service) {
			busy := s.Hold(1, "app")
			rss := s.Ref()
			rss.SetUID(s.RSS().UID)
			Must(s.T, s.Cluster.Delete(s.Context(), rss.DeepCopy()))
			s.AwaitDrains("0:Queued", "1:Queued", "2:Queued")
			s.End(busy, "app")
			Eventually(s.T, Gone(s.T, s.Cluster, rss))
			Eventually(s.T, func() error { return Want("pods", len(s.Cluster.Pods(s.T, s.Namespace)), 0) })
		}},
		"an edit may keep the bad field or mend it, but not add another": {check: func(s *shuffletest.Service) {
			const secondFault = `{"spec":{"coordinator":{"resources":{"limits":{"cpu":"1e0.5"}}}}}`
			Must(s.T, Refused(s.Cluster.TryMerge(s.Context(), s.Ref(), secondFault), "spec.coordinator.resources.limits.cpu"))
			s.Cluster.Merge(s.T, s.Ref(), `{"spec":{"coordinator":{"count":2},"shuffleServer":{"replicas":2}}}`)
			s.Cluster.Merge(s.T, s.Ref(), `{"spec":{"shuffleServer":{"sidecarContainers":null}}}`)
			s.Settle().AwaitImages("0.10.1 0.10.1")
		}},
	}
}

func TestAnUndecodableServiceAffectsOnlyItself(t *testing.T) {
	for name, restart := range map[string]bool{"while keelson runs": false, "after a restart": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runUndecodableCases(t, restart)
		})
	}
}

func runUndecodableCases(t *testing.T, restart bool) {
	c := bin.Start(t, "--replicas", "0")
	keelson := c.Daemon(t, "--modules", "shuffle")
	exemptLabelledResources(t, c)
	cases := undecodableCases()
	services := map[string]*shuffletest.Service{}
	for name := range cases {
		services[name] = shuffletest.NewService(t, c).Apply()
	}
	for name, tc := range cases {
		s := services[name].Settle()
		if tc.prepare != nil {
			tc.prepare(s)
		}
	}

	if restart {
		Must(t, keelson.Stop())
	}
	for _, s := range services {
		storeBadEdit(s)
	}
	if restart {
		c.Daemon(t, "--modules", "shuffle")
	}

	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := services[name].In(t)
			s.AwaitCondition("Ready", "Undecodable")
			tc.check(s)
			Must(t, Want("lost data", len(s.LostData()), 0))
		})
	}
	t.Run("another service starts", func(t *testing.T) {
		t.Parallel()
		shuffletest.NewService(t, c).Apply().Settle()
	})
}
