package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
)

func request(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Namespace: "ns", Name: name}}
}

func newTestRunner(t *testing.T, pass passFunc) *runner {
	queue := workqueue.NewTypedDelayingQueue[reconcile.Request]()
	t.Cleanup(queue.ShutDown)
	r := newRunner(pass)
	r.queue = queue
	return r
}

func mustReconcile(t *testing.T, r *runner, req reconcile.Request) {
	t.Helper()
	if _, err := r.Reconcile(t.Context(), req); err != nil {
		t.Fatal(err)
	}
}

func TestOneWorkerServesAnyNumberOfHangingServices(t *testing.T) {
	var hanging atomic.Int32
	answer := make(chan struct{})
	r := newTestRunner(t, func(_ context.Context, _ reconcile.Request, releaseWorker func()) (time.Duration, error) {
		hanging.Add(1)
		releaseWorker()
		<-answer
		return 0, nil
	})
	for i := range 1000 {
		mustReconcile(t, r, request(fmt.Sprint(i)))
	}
	shuffletest.Expect(t, "the passes under way", hanging.Load(), 1000)
	close(answer)
	r.passes.Wait()
	shuffletest.Expect(t, "the queued passes", r.queue.Len(), 0)
}

func TestAnEventDuringAPassStartsTheNextOneAfterIt(t *testing.T) {
	var started atomic.Int32
	answer := make(chan struct{})
	r := newTestRunner(t, func(_ context.Context, _ reconcile.Request, releaseWorker func()) (time.Duration, error) {
		started.Add(1)
		releaseWorker()
		<-answer
		return time.Hour, nil
	})
	for range 3 {
		mustReconcile(t, r, request("demo"))
	}
	shuffletest.Expect(t, "the passes under way", started.Load(), 1)
	close(answer)
	r.passes.Wait()
	shuffletest.Expect(t, "the queued passes", r.queue.Len(), 1)
}

func TestAFailedPassIsRetriedAndItsErrorIsReportedOnce(t *testing.T) {
	for name, fail := range map[string]func() error{
		"an error": func() error { return errors.New("outage") },
		"a panic":  func() error { panic("outage") },
	} {
		t.Run(name, func(t *testing.T) {
			passes := 0
			r := newTestRunner(t, func(context.Context, reconcile.Request, func()) (time.Duration, error) {
				passes++
				if passes == 1 {
					return 0, fail()
				}
				return 0, nil
			})
			mustReconcile(t, r, request("demo"))
			retry, _ := r.queue.Get()
			_, err := r.Reconcile(t.Context(), retry)
			if err == nil || !strings.Contains(err.Error(), "outage") {
				t.Errorf("got %v, want the error of the first pass", err)
			}
			shuffletest.Expect(t, "the passes", passes, 2)
			mustReconcile(t, r, retry)
		})
	}
}

func TestStoppingWaitsForRunningPassesAndStartsNoMore(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var ended atomic.Int32
	r := newTestRunner(t, func(_ context.Context, _ reconcile.Request, releaseWorker func()) (time.Duration, error) {
		releaseWorker()
		<-ctx.Done()
		ended.Add(1)
		return 0, nil
	})
	mustReconcile(t, r, request("before"))
	stop()
	shuffletest.Expect(t, "the error", r.awaitPassesOnStop(ctx), nil)
	shuffletest.Expect(t, "the passes that have ended", ended.Load(), 1)
	mustReconcile(t, r, request("after"))
	r.passes.Wait()
	shuffletest.Expect(t, "the passes in all", ended.Load(), 1)
}
