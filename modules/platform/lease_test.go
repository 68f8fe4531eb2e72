package platform

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
)

type memoryLock struct {
	resourcelock.Interface
	holder string
	err    error
}

func (*memoryLock) Identity() string { return "me" }

func (m *memoryLock) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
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

func testLease() (*lease, *memoryLock) {
	lock := &memoryLock{}
	return &lease{Interface: lock, clock: clock.RealClock{}, fresh: 10 * time.Second, duration: 15 * time.Second}, lock
}

func TestNoWriteStartsWithoutAFreshLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, lock := testLease()
		server := make(slowServer)
		close(server)
		expect := func(when, method string, want error) {
			if err := send(t.Context(), l.fence(server), method); !errors.Is(err, want) {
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
		go func() { bound <- send(ctx, l.fence(server), http.MethodPost) }()
		synctest.Wait()
		shutDown()
		go func() { _ = l.Update(t.Context(), resourcelock.LeaderElectionRecord{}) }()
		if synctest.Wait(); lock.holder != "me" {
			t.Error("the lease is released while a bind is in flight")
		}
		if err := send(t.Context(), l.fence(server), http.MethodPost); !errors.Is(err, errNotLeader) {
			t.Errorf("a new write gives %v", err)
		}
		close(server)
		if err := <-bound; err != nil {
			t.Errorf("shutdown cut the bind short: %v", err)
		}
		if synctest.Wait(); lock.holder != "" {
			t.Error("the lease is not released")
		}
	})
}

func TestADeposedLeaderLeavesItsSuccessorsLeaseAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock := &memoryLock{}
		l := &lease{Interface: lock, clock: clock.RealClock{}, fresh: 10 * time.Second, duration: 15 * time.Second}
		renewErr := l.Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: "me"})
		time.Sleep(16 * time.Second)
		lock.holder = "successor"
		if err := errors.Join(renewErr, l.Update(t.Context(), resourcelock.LeaderElectionRecord{})); err != nil || lock.holder != "successor" {
			t.Errorf("after the release, the holder is %q (%v)", lock.holder, err)
		}
	})
}
