package platform_test

import (
	"net/http"
	"sync"
	"testing"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// answerFirst gives the first requests these statuses, one each, and passes the later ones on.
func answerFirst(statuses ...int) func(http.Handler) http.Handler {
	var mu sync.Mutex
	pop := func() (status int, ok bool) {
		mu.Lock()
		defer mu.Unlock()
		if len(statuses) == 0 {
			return 0, false
		}
		status, statuses = statuses[0], statuses[1:]
		return status, true
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if status, ok := pop(); ok {
				w.WriteHeader(status)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}

func TestAReplicaWaitsOnlyForAnAPIServerThatIsStarting(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "0", "--nodes", "1")

	Step(t, "a token that is refused ends the replica", func(t *testing.T) {
		proxy := NewAPIProxy(t, c, answerFirst(http.StatusUnauthorized))
		out, err := c.Run(t, "run", "--kubeconfig", proxy.Kubeconfig)
		Must(t, Want("whether it failed", err != nil, true))
		Must(t, Contains(out, "asked for the client to provide credentials"))
	})
	Step(t, "the answers of a server that is starting do not", func(t *testing.T) {
		proxy := NewAPIProxy(t, c, answerFirst(http.StatusBadGateway, http.StatusForbidden, http.StatusTooManyRequests))
		keelson := c.Daemon(t, "--kubeconfig", proxy.Kubeconfig)
		Must(t, Contains(ReadFile(t, keelson.Log), "Waiting for the API server"))
		podIsScheduled(t, c)
	})
}
