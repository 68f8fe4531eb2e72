package chaos_test

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/transport"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// link is one replica's unreliable connection to the API server. It shows every write to the checker.
type link struct {
	*APIProxy
	checker *checker
	// stall, while locked, holds back the events of watches.
	stall sync.RWMutex
	// failWrites affects every write except that of the Lease, and blockLease affects only that one.
	failWrites, blockLease atomic.Bool

	mu      sync.Mutex
	r       *rand.Rand
	watches map[*http.Request]context.CancelFunc
}

func newLink(t *testing.T, c *Cluster, k *checker, seed uint64) *link {
	l := &link{checker: k, r: rand.New(rand.NewPCG(seed, 1)), watches: map[*http.Request]context.CancelFunc{}}
	l.APIProxy = NewAPIProxy(t, c, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// The proxy is the administrator, but the replica must have only the shipped permissions.
			r.Header.Set(transport.ImpersonateUserHeader, "system:serviceaccount:keelson-system:keelson")
			switch {
			case r.URL.Query().Has("watch"):
				l.serveWatch(next, w, r)
			case r.Method == http.MethodGet:
				next.ServeHTTP(w, r)
			default:
				l.serveWrite(next, w, r)
			}
		})
	})
	return l
}

func (l *link) serveWatch(next http.Handler, w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	l.mu.Lock()
	l.watches[r] = cancel
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.watches, r)
	}()
	next.ServeHTTP(stallingWriter{ResponseWriter: w, stall: &l.stall}, r.WithContext(ctx))
}

func (l *link) openWatches() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.watches)
}

// cutWatches ends every watch. With expire, none can resume, so the client has to list again.
func (l *link) cutWatches(expire bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for r, cancel := range l.watches {
		cancel()
		if expire {
			l.Expire(path.Base(r.URL.Path))
		}
	}
}

type stallingWriter struct {
	http.ResponseWriter
	stall *sync.RWMutex
}

func (s stallingWriter) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s stallingWriter) Write(data []byte) (int, error) {
	s.stall.RLock()
	defer s.stall.RUnlock()
	return s.ResponseWriter.Write(data)
}

// outcome is what becomes of a write.
type outcome int

const (
	delivered outcome = iota
	requestLost
	responseLost
	// storedLate is a write that reaches the API server after the client has been told that it failed.
	storedLate
	outcomeCount
)

func (l *link) outcomeOf(r *http.Request) outcome {
	isLease := strings.Contains(r.URL.Path, "/leases")
	if isLease && l.blockLease.Load() {
		return requestLost
	}
	if isLease || !l.failWrites.Load() {
		return delivered
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return outcome(l.r.IntN(int(outcomeCount)))
}

func (l *link) serveWrite(next http.Handler, w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		// The replica broke the request off, so the API server would not have acted on it.
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	stored := l.checker.checkWrite(l, r, body)
	response := httptest.NewRecorder()
	detached := r.Clone(context.Background())
	forward := func() {
		next.ServeHTTP(response, detached)
		if response.Code < http.StatusMultipleChoices {
			stored()
		}
	}

	switch l.outcomeOf(r) {
	case delivered:
		forward()
		w.Header().Set("Content-Type", response.Header().Get("Content-Type"))
		w.WriteHeader(response.Code)
		_, _ = w.Write(response.Body.Bytes())
		return
	case responseLost:
		forward()
	case storedLate:
		time.AfterFunc(200*time.Millisecond, forward)
	}
	http.Error(w, "injected fault", http.StatusBadGateway)
}
