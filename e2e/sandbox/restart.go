package sandbox

import (
	"context"
	"fmt"
	"net"
	"sync"
)

// killableListener can drop its port and all its connections at once, as the death of a process would.
type killableListener struct {
	net.Listener
	closed chan struct{}

	mu     sync.Mutex
	conns  []net.Conn
	killed bool
}

func newKillableListener(l net.Listener) *killableListener {
	return &killableListener{Listener: l, closed: make(chan struct{})}
}

// Accept blocks after kill until the server closes the listener, as the server panics at an error that it did not cause.
func (l *killableListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	l.mu.Lock()
	killed := l.killed
	if err == nil {
		l.conns = append(l.conns, conn)
	}
	l.mu.Unlock()
	if !killed {
		return conn, err
	}
	l.kill()
	<-l.closed
	return nil, net.ErrClosed
}

// Close is called once by net/http.
func (l *killableListener) Close() error {
	close(l.closed)
	return l.Listener.Close()
}

func (l *killableListener) kill() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.killed = true
	_ = l.Listener.Close()
	for _, conn := range l.conns {
		_ = conn.Close()
	}
}

// restartOnRequest replaces the built-in API server with a new one, on the same port and etcd, each time that it is asked to.
func (s *sandbox) restartOnRequest(listener *killableListener, flags []string, stop func(), ready func(context.Context) error) {
	restart := func() error {
		// Stopping the server during its start-up would end the process.
		if err := await(s.life, ready); err != nil {
			return err
		}
		listener.kill()
		stop()
		var fresh net.Listener
		err := await(s.life, func(ctx context.Context) (err error) {
			fresh, err = new(net.ListenConfig).Listen(ctx, "tcp", listener.Addr().String())
			return err
		})
		if err != nil {
			return err
		}
		listener = newKillableListener(fresh)
		stop, err = s.embedAPIServer(listener, flags)
		return err
	}
	for range s.Restarts {
		if err := restart(); err != nil {
			s.fail(fmt.Errorf("restart the API server: %w", err))
			return
		}
	}
}
