package controller

import (
	"context"
	"errors"
	"testing"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/keelson-io/keelson/modules/platform/actionlog"
	"github.com/keelson-io/keelson/modules/platform/children"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/rollout"
	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
)

func TestAFailedReadOfTheStatefulSetChangesNothing(t *testing.T) {
	outage := errors.New("outage")
	failing := fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		Get: func(context.Context, client.WithWatch, client.ObjectKey, client.Object, ...client.GetOption) error {
			return outage
		},
	}).Build()
	rss := shuffletest.Service(t, "shuffleServer: {autoscaler: {enable: true, hpaSpec: {maxReplicas: 5}}}")
	rss.Finalizers = []string{v1alpha1.Finalizer}
	// Any write would panic on the missing fields of this reconciler.
	r := &reconciler{
		live:     failing,
		children: children.NewWriter(failing, failing, actionlog.Log{}, "shuffle"),
		clock:    clock.RealClock{},
	}
	if _, err := r.sync(t.Context(), rss, func() {}); !errors.Is(err, outage) {
		t.Errorf("got %v, want the error, so that the pass is retried", err)
	}
}

func TestAMissingFieldStartsNoDrain(t *testing.T) {
	before := shuffletest.Service(t, "shuffleServer: {sync: true, replicas: 3}")
	created := rollout.PlanServers(before, nil, shuffletest.Render(t, before, ""), nil)
	created.Complete(nil, nil)

	for name, tc := range map[string]struct {
		hasAutoscaler bool
		replicas      int32
	}{
		"the default of one replica is not applied": {replicas: 3},
		"an autoscaler's count is still followed":   {hasAutoscaler: true, replicas: 4},
	} {
		t.Run(name, func(t *testing.T) {
			o := &observation{
				// This is what is left if replicas cannot be decoded.
				rss:           shuffletest.Service(t, "shuffleServer: {sync: true}"),
				undecodable:   true,
				hasAutoscaler: tc.hasAutoscaler,
				statefulSet:   created.StatefulSet.DeepCopy(),
			}
			o.statefulSet.Spec.Replicas = new(tc.replicas)
			for ordinal := range int(tc.replicas) {
				o.Servers = append(o.Servers, shuffletest.Server(ordinal, "a"))
			}
			p := newPlan(o, time.Now())
			p.complete(o, &memory{}, time.Now())
			shuffletest.Expect(t, "the drains", p.drains, nil)
			shuffletest.Expect(t, "the replicas", *p.servers.StatefulSet.Spec.Replicas, tc.replicas)
		})
	}
}
