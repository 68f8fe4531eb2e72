package lookup

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// readerFunc is a client.Reader whose Get calls the function.
type readerFunc func(context.Context, client.Object) error

func (f readerFunc) Get(ctx context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	return f(ctx, into)
}

func (readerFunc) List(context.Context, client.ObjectList, ...client.ListOption) error { return nil }

func TestAHangingReadOfTheCRDDelaysNoOtherRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		firstHangs := readerFunc(func(ctx context.Context, _ client.Object) error {
			if reads.Add(1) == 1 {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		lookups := &Client{cache: firstHangs, live: firstHangs}
		go func() { _, _ = lookups.CRDFields(t.Context()) }()
		synctest.Wait()

		if _, err := lookups.CRDFields(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestTheCRDIsReadAgainOnlyWhenItHasChanged(t *testing.T) {
	version := "1"
	liveReads := 0
	cache := readerFunc(func(_ context.Context, into client.Object) error {
		into.SetResourceVersion(version)
		return nil
	})
	live := readerFunc(func(ctx context.Context, into client.Object) error {
		liveReads++
		return cache(ctx, into)
	})
	lookups := &Client{cache: cache, live: live}
	for _, step := range []struct {
		version   string
		liveReads int
	}{{version: "1", liveReads: 1}, {version: "1", liveReads: 1}, {version: "2", liveReads: 2}} {
		version = step.version
		if _, err := lookups.CRDFields(t.Context()); err != nil || liveReads != step.liveReads {
			t.Errorf("at %+v there were %d live reads, with error %v", step, liveReads, err)
		}
	}
}
