package leader

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"path"
	"time"
)

// maxWrites keeps a burst of binds and Events on one connection, and within what the API server queues rather than refuses.
const maxWrites = 64

var errNotLeader = errors.New("write refused: this replica does not hold a fresh lease")

// Fence wraps a transport, and stops the writes of a deposed leader. client-go only tells it that it has lost.
func (l *Lease) Fence(next http.RoundTripper) http.RoundTripper {
	return fenced{lease: l, next: next, slots: make(chan struct{}, maxWrites)}
}

type fenced struct {
	lease *Lease
	next  http.RoundTripper
	slots chan struct{}
}

func (f fenced) WrappedRoundTripper() http.RoundTripper { return f.next }

func (f fenced) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet {
		return f.next.RoundTrip(req)
	}
	refuse := func(why error) error {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return why
	}
	// Other writes, such as an eviction, must not wait behind a burst.
	if name := path.Base(req.URL.Path); name == "binding" || name == "events" {
		select {
		case f.slots <- struct{}{}:
			defer func() { <-f.slots }()
		case <-req.Context().Done():
			return nil, refuse(req.Context().Err())
		}
	}
	limit, ok := f.lease.beginWrite()
	if !ok {
		return nil, refuse(errNotLeader)
	}
	defer f.lease.writes.Done()
	// A cancelled write may still land, so shutdown waits for the answer instead.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(req.Context()), limit)
	resp, err := f.next.RoundTrip(req.WithContext(ctx))
	if err != nil {
		cancel()
		return nil, err
	}
	resp.Body = cancelOnClose{ReadCloser: resp.Body, cancel: cancel}
	return resp, nil
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}

// Dial makes connections that send nothing once the Lease that this replica held could have passed on. A process that is
// frozen just after Fence has let a write through would otherwise send it on waking, before the write's timer cuts it off.
func (l *Lease) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	// These are client-go's own settings.
	dialer := net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return fencedConn{Conn: conn, lease: l}, nil
}

type fencedConn struct {
	net.Conn
	lease *Lease
}

func (c fencedConn) Write(data []byte) (int, error) {
	if c.lease.hasLapsed() {
		return 0, errNotLeader
	}
	return c.Conn.Write(data)
}
