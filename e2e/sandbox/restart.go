package sandbox

import (
	"context"
	"fmt"
	"net"
	"sync"
)

// severable is a listener that can end its connections, as the death of its process would.
type severable struct {
	net.Listener
	mu    sync.Mutex
	conns []net.Conn
}

func (l *severable) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.conns = append(l.conns, conn)
	}
	return conn, err
}

func (l *severable) sever() {
	l.mu.Lock()
	defer l.mu.Unlock()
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
			stop()
			var fresh net.Listener
			err = await(s.life, func(ctx context.Context) (err error) {
				listener.sever()
				fresh, err = new(net.ListenConfig).Listen(ctx, "tcp", listener.Addr().String())
				return err
			})
			// Connections come until the old server has closed its port.
			listener.sever()
			listener = &severable{Listener: fresh}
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
