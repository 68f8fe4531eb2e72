package standin

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
)

func (u *Uniffle) handler(p *process) http.Handler {
	mux := http.NewServeMux()
	p.uniffleAPI(mux)
	mux.HandleFunc("GET /sandbox/state", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintln(w, p.pod.Annotations[knobs.PodState])
	})
	mux.HandleFunc("PUT /sandbox/apps/{id}", func(w http.ResponseWriter, r *http.Request) {
		if err := u.startApp(w, r, p); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("DELETE /sandbox/apps/{id}", func(_ http.ResponseWriter, r *http.Request) {
		name := types.NamespacedName{Namespace: p.pod.Namespace, Name: r.PathValue("id")}
		if r.URL.Query().Get("only") == "shuffles" {
			u.world.endShuffles(name)
		} else {
			u.world.end(name)
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for !u.serve(mux, p, w, r) {
			select {
			case <-r.Context().Done():
				return
			case <-time.After(tickPeriod):
			}
		}
	})
}

// serve answers the request, or returns false while the process is frozen.
func (u *Uniffle) serve(mux *http.ServeMux, p *process, w http.ResponseWriter, r *http.Request) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	// However late the ticker is, no reply shows one part of the world ahead of another.
	u.world.tick(time.Now())
	simulated := strings.HasPrefix(r.URL.Path, "/sandbox/")
	switch {
	// A stopped process takes no app, or its loss would go unrecorded.
	case u.world.processes[p.pod.UID] != p:
		panic(http.ErrAbortHandler)
	case simulated:
	case p.pod.Annotations[knobs.PodState] == knobs.Unreachable:
		panic(http.ErrAbortHandler)
	case p.frozen():
		return false
	}
	mux.ServeHTTP(w, r)
	return true
}

func (u *Uniffle) startApp(w http.ResponseWriter, r *http.Request, p *process) error {
	app := r.PathValue("id")
	if timeout, err := time.ParseDuration(r.URL.Query().Get("timeout")); err == nil {
		return u.world.startWide(p, app, timeout, time.Now())
	}
	server := p
	if p.isCoordinator() {
		var err error
		server, err = u.world.startVia(p, app)
		if err != nil {
			return err
		}
	} else {
		u.world.startOn(p, app)
	}
	_, err := fmt.Fprintln(w, server.pod.Name)
	return err
}
