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

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// link is one replica's faulty way to the API server. It shows every write to the witness.
type link struct {
	*APIProxy
	witness *witness
	// stall, while locked, holds back what watches say.
	stall sync.RWMutex
	// failing is for every write but the Lease's, and shutOut for that one.
	failing, shutOut atomic.Bool

	mu      sync.Mutex
	r       *rand.Rand
	watches map[*http.Request]context.CancelFunc
}

func newLink(t *testing.T, c *Cluster, w *witness, seed uint64) *link {
	l := &link{witness: w, r: rand.New(rand.NewPCG(seed, 1)), watches: map[*http.Request]context.CancelFunc{}}
	l.APIProxy = NewAPIProxy(t, c, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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
	next.ServeHTTP(stalling{w, &l.stall}, r.WithContext(ctx))
}

// cut ends every watch. With expire, none can resume, so the client has to list again.
func (l *link) cut(expire bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for r, cancel := range l.watches {
		if cancel(); expire {
			l.Expire(path.Base(r.URL.Path))
		}
	}
}

type stalling struct {
	http.ResponseWriter
	gate *sync.RWMutex
}

func (s stalling) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s stalling) Write(data []byte) (int, error) {
	s.gate.RLock()
	defer s.gate.RUnlock()
	return s.ResponseWriter.Write(data)
}

// What becomes of a write while the link is failing.
const (
	delivered = iota
	requestLost
	answerLost
	landsLate
	fates
)

func (l *link) serveWrite(next http.Handler, w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	after := l.witness.sees(l, r, body)
	l.mu.Lock()
	fate := l.r.IntN(fates)
	l.mu.Unlock()
	switch lease := strings.Contains(r.URL.Path, "/leases"); {
	case lease && l.shutOut.Load():
		fate = requestLost
	case lease || !l.failing.Load():
		fate = delivered
	}
	answer, detached := httptest.NewRecorder(), r.Clone(context.Background())
	forward := func() {
		next.ServeHTTP(answer, detached)
		after(answer.Code < http.StatusMultipleChoices)
	}
	if fate == landsLate {
		time.AfterFunc(200*time.Millisecond, forward)
	} else if fate != requestLost {
		forward()
	}
	if fate != delivered {
		http.Error(w, "injected fault", http.StatusBadGateway)
		return
	}
	w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes())
}
