package sandbox

import (
	"context"
	"fmt"
	"net"
	"sync"
)

// severable is a listener that can end as the death of its process would.
type severable struct {
	net.Listener
	closed chan struct{}

	mu      sync.Mutex
	conns   []net.Conn
	severed bool
}

func newSeverable(l net.Listener) *severable {
	return &severable{Listener: l, closed: make(chan struct{})}
}

// Accept keeps a severance from the server, which panics at an error that it did not cause.
func (l *severable) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	l.mu.Lock()
	severed := l.severed
	if err == nil {
		l.conns = append(l.conns, conn)
	}
	l.mu.Unlock()
	if !severed {
		return conn, err
	}
	l.sever()
	<-l.closed
	return nil, net.ErrClosed
}

// Close is called once by net/http.
func (l *severable) Close() error {
	close(l.closed)
	return l.Listener.Close()
}

func (l *severable) sever() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.severed, _ = true, l.Listener.Close()
	for _, conn := range l.conns {
		_ = conn.Close()
	}
}

// keepAPIServer replaces the built-in API server with a new one, on the same port and etcd, each time that it is asked to.
func (s *sandbox) keepAPIServer(listener *severable, flags []string, stop func(), ready func(context.Context) error) {
	for range s.Restarts {
		// Stopping it during start-up would be fatal.
		err := await(s.life, ready)
		if err == nil {
			listener.sever()
			stop()
			err = await(s.life, func(ctx context.Context) error {
				fresh, err := new(net.ListenConfig).Listen(ctx, "tcp", listener.Addr().String())
				if err == nil {
					listener = newSeverable(fresh)
				}
				return err
			})
		}
		if err == nil {
			stop, err = s.embedAPIServer(listener, flags)
		}
		if err != nil {
			s.fail(fmt.Errorf("restart the API server: %w", err))
			return
		}
	}
}
