package leader

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
)

type memoryLock struct {
	resourcelock.Interface
	holder string
	err    error
	// conflicts is how many more updates fail as if the Lease had changed.
	conflicts int
}

func (*memoryLock) Identity() string { return "me" }

func (*memoryLock) Describe() string { return "the lease" }

func (*memoryLock) RecordEvent(string) {}

func (m *memoryLock) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	return &resourcelock.LeaderElectionRecord{HolderIdentity: m.holder}, []byte(m.holder), nil
}

func (m *memoryLock) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	if m.conflicts > 0 {
		m.conflicts--
		return apierrors.NewConflict(schema.GroupResource{}, "keelson", nil)
	}
	if m.err == nil {
		m.holder = record.HolderIdentity
	}
	return m.err
}

// slowServer answers when told to, or fails when the request is cancelled.
type slowServer chan struct{}

func (answer slowServer) RoundTrip(req *http.Request) (*http.Response, error) {
	select {
	case <-answer:
		return &http.Response{Body: http.NoBody}, nil
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
}

func send(ctx context.Context, through http.RoundTripper, method string) error {
	req, _ := http.NewRequestWithContext(ctx, method, "https://127.0.0.1", nil)
	resp, err := through.RoundTrip(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func testLease() (*Lease, *memoryLock) {
	lock := &memoryLock{}
	return &Lease{Interface: lock, clock: clock.RealClock{}, renewDeadline: 10 * time.Second, leaseDuration: 15 * time.Second}, lock
}

func TestNoWriteStartsWithoutAFreshLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, lock := testLease()
		server := make(slowServer)
		close(server)
		expect := func(when, method string, want error) {
			if err := send(t.Context(), l.Fence(server), method); !errors.Is(err, want) {
				t.Errorf("%s, %s gives %v, want %v", when, method, err, want)
			}
		}
		mine := resourcelock.LeaderElectionRecord{HolderIdentity: "me"}
		expect("as a follower", http.MethodGet, nil)
		expect("as a follower", http.MethodPost, errNotLeader)
		_ = l.Update(t.Context(), mine)
		<-time.After(9 * time.Second)
		expect("9 s after a renewal", http.MethodPost, nil)
		lock.err = errors.New("timeout")
		_ = l.Update(t.Context(), mine)
		<-time.After(time.Second)
		expect("10 s after the last renewal that worked", http.MethodDelete, errNotLeader)
	})
}

func TestTheLeaseIsReleasedOnlyOnceWritesHaveEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, lock := testLease()
		_ = l.Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: "me"})
		server, bound := make(slowServer), make(chan error)
		ctx, shutDown := context.WithCancel(t.Context())
		go func() { bound <- send(ctx, l.Fence(server), http.MethodPost) }()
		synctest.Wait()
		shutDown()
		go func() { _ = l.Update(t.Context(), resourcelock.LeaderElectionRecord{}) }()
		synctest.Wait()
		if lock.holder != "me" {
			t.Error("the lease is released while a bind is in flight")
		}
		if err := send(t.Context(), l.Fence(server), http.MethodPost); !errors.Is(err, errNotLeader) {
			t.Errorf("a new write gives %v", err)
		}
		close(server)
		if err := <-bound; err != nil {
			t.Errorf("shutdown cut the bind short: %v", err)
		}
		synctest.Wait()
		if lock.holder != "" {
			t.Error("the lease is not released")
		}
	})
}

func TestADeposedLeaderLeavesItsSuccessorsLeaseAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock := &memoryLock{}
		l := &Lease{Interface: lock, clock: clock.RealClock{}, renewDeadline: 10 * time.Second, leaseDuration: 15 * time.Second}
		renewErr := l.Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: "me"})
		time.Sleep(16 * time.Second)
		lock.holder = "successor"
		if err := errors.Join(renewErr, l.Update(t.Context(), resourcelock.LeaderElectionRecord{})); err != nil || lock.holder != "successor" {
			t.Errorf("after the release, the holder is %q (%v)", lock.holder, err)
		}
	})
}

// This drives client-go's own elector, so that it also shows a change in how that releases a Lease.
func TestAStoppingLeaderReleasesOnlyItsOwnLease(t *testing.T) {
	for name, tc := range map[string]struct {
		beforeStop func(*memoryLock)
		want       string
	}{
		"at the first try":         {beforeStop: func(*memoryLock) {}, want: ""},
		"after a conflict":         {beforeStop: func(lock *memoryLock) { lock.conflicts = 2 }, want: ""},
		"not once another took it": {beforeStop: func(lock *memoryLock) { lock.holder = "successor" }, want: "successor"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lease, lock := testLease()
				ctx, stop := context.WithCancel(t.Context())
				go leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
					Lock:            lease,
					LeaseDuration:   15 * time.Second,
					RenewDeadline:   10 * time.Second,
					RetryPeriod:     time.Second,
					ReleaseOnCancel: true,
					Callbacks:       leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}},
				})
				synctest.Wait()
				if lock.holder != "me" {
					t.Fatalf("the holder is %q before the stop", lock.holder)
				}
				tc.beforeStop(lock)
				stop()
				synctest.Wait()
				if lock.holder != tc.want {
					t.Errorf("the holder is %q after the stop, want %q", lock.holder, tc.want)
				}
			})
		})
	}
}

func TestAConnectionSendsNothingOnceTheLeaseCouldHavePassedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := testLease()
		ours, theirs := net.Pipe()
		defer ours.Close()
		go func() { _, _ = io.Copy(io.Discard, theirs) }()
		sendsAfter := func(wait time.Duration) bool {
			time.Sleep(wait)
			_, err := fencedConn{Conn: ours, lease: l}.Write([]byte("request"))
			return err == nil
		}
		if !sendsAfter(time.Hour) {
			t.Error("a follower cannot read")
		}
		if err := l.Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: "me"}); err != nil {
			t.Fatal(err)
		}
		if !sendsAfter(14 * time.Second) {
			t.Error("a write that began in time is cut off early")
		}
		if sendsAfter(time.Second) {
			t.Error("it still sends")
		}
	})
}
