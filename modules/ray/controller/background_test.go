package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	ct "github.com/keelson-io/keelson/modules/ray/clustertest"
)

// These tests run in synctest bubbles, where time is simulated and a wait that can never end fails the test.

func startBackground(t *testing.T, reconciler reconcile.Func) *backgroundReconciler {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	t.Cleanup(queue.ShutDown)
	background := newBackgroundReconciler(reconciler, clock.RealClock{})
	if err := background.Start(t.Context(), queue); err != nil {
		t.Fatal(err)
	}
	return background
}

func request(name string) reconcile.Request { return requestFor("ns", name)[0] }

// awaitRequeue blocks until a cluster is queued, and returns its name.
func awaitRequeue(background *backgroundReconciler) string {
	req, _ := background.queue.Get()
	background.queue.Done(req)
	return req.Name
}

func TestOneWorkerGetsPastAnyNumberOfHangingClusters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hanging atomic.Int32
		background := startBackground(t, func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			if req.Name != "healthy" {
				hanging.Add(1)
				<-ctx.Done()
			}
			return reconcile.Result{RequeueAfter: time.Hour}, nil
		})
		for i := range 1000 {
			ct.Must(background.Reconcile(t.Context(), request(fmt.Sprint("hanging-", i))))
		}
		result := ct.Must(background.Reconcile(t.Context(), request("healthy")))
		ct.Expect(t, "the healthy cluster's result", result, reconcile.Result{RequeueAfter: time.Hour})
		ct.Expect(t, "the reconciles that hang", hanging.Load(), 1000)
	})
}

func TestAChangeDuringASlowReconcileIsReconciledAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int32
		release := make(chan struct{})
		background := startBackground(t, func(context.Context, reconcile.Request) (reconcile.Result, error) {
			started.Add(1)
			<-release
			return reconcile.Result{}, nil
		})
		for range 3 {
			ct.Must(background.Reconcile(t.Context(), request("slow")))
		}
		synctest.Wait()
		ct.Expect(t, "the reconciles at one time", started.Load(), 1)

		close(release)
		ct.Expect(t, "the requeued cluster", awaitRequeue(background), "slow")
		ct.Must(background.Reconcile(t.Context(), request("slow")))
		synctest.Wait()
		ct.Expect(t, "the reconciles in all", started.Load(), 2)
		ct.Expect(t, "the clusters that are still queued", background.queue.Len(), 0)
		ct.Expect(t, "the clusters that are still remembered", len(background.slow)+len(background.running), 0)
	})
}

func TestTheOutcomeOfASlowReconcileIsNotLost(t *testing.T) {
	for name, tc := range map[string]struct {
		end     func() (reconcile.Result, error)
		wantErr string
	}{
		"a delay":  {end: func() (reconcile.Result, error) { return reconcile.Result{RequeueAfter: time.Hour}, nil }},
		"an error": {end: func() (reconcile.Result, error) { return reconcile.Result{}, errors.New("refused") }, wantErr: "refused"},
		"a panic":  {end: func() (reconcile.Result, error) { panic("on purpose") }, wantErr: "on purpose"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var started atomic.Int32
				release := make(chan struct{})
				background := startBackground(t, func(context.Context, reconcile.Request) (reconcile.Result, error) {
					if started.Add(1) > 1 {
						return reconcile.Result{}, nil
					}
					<-release
					return tc.end()
				})
				ct.Must(background.Reconcile(t.Context(), request("slow")))
				close(release)
				ct.Expect(t, "the requeued cluster", awaitRequeue(background), "slow")

				if tc.wantErr != "" {
					_, err := background.Reconcile(t.Context(), request("slow"))
					if err == nil || !strings.Contains(err.Error(), tc.wantErr) {
						t.Errorf("the controller gets error %v, want %q", err, tc.wantErr)
					}
				}
				ct.Must(background.Reconcile(t.Context(), request("slow")))
				synctest.Wait()
				ct.Expect(t, "the reconciles", started.Load(), 2)
			})
		})
	}
}
