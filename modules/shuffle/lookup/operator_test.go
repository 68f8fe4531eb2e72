package lookup

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
)

func TestAHangingReadDelaysNoOtherCaller(t *testing.T) {
	var reads atomic.Int32
	hanging := make(chan struct{})
	api := fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
			if reads.Add(1) == 1 {
				close(hanging)
				<-ctx.Done()
				return ctx.Err()
			}
			return c.Get(ctx, key, into)
		},
	}).Build()
	clk := clocktesting.NewFakeClock(time.Now())
	detector := NewOperatorDetector(clients.Live{Reader: api}, clk)
	go func() { _, _ = detector.Detect(t.Context()) }()
	<-hanging

	readsOfDetect := func() int32 {
		before := reads.Load()
		if _, err := detector.Detect(t.Context()); err != nil {
			t.Fatal(err)
		}
		return reads.Load() - before
	}
	shuffletest.Expect(t, "the reads of the second caller", readsOfDetect(), 3)
	shuffletest.Expect(t, "the reads while the answer is fresh", readsOfDetect(), 0)
	clk.Step(OperatorTTL)
	shuffletest.Expect(t, "the reads once it has expired", readsOfDetect(), 3)
}
