package standin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

func (u *Uniffle) handler(p *process) http.Handler {
	mux := http.NewServeMux()
	if p.coordinator {
		mux.HandleFunc("GET /api/server/nodes", func(w http.ResponseWriter, r *http.Request) { u.listNodes(w, r, p) })
		mux.HandleFunc("PUT /sandbox/apps/{id}", func(w http.ResponseWriter, r *http.Request) { u.assign(w, r, p) })
	} else {
		mux.HandleFunc("GET /metrics/server", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"metrics":[{"name":"app_num_with_node","labelNames":["tags"],"labelValues":["ss_v5"],"value":%d.0,"timestampMs":null},`+
				`{"name":"total_remove_resource_time","labelNames":["quantile"],"labelValues":["0.5"],"value":"NaN","timestampMs":null}]}`, p.counted)
		})
		mux.HandleFunc("PUT /sandbox/apps/{id}", func(w http.ResponseWriter, r *http.Request) { p.hold(w, r) })
	}
	mux.HandleFunc("DELETE /sandbox/apps/{id}", func(_ http.ResponseWriter, r *http.Request) {
		for _, other := range u.processes {
			if other.pod.Namespace == p.pod.Namespace {
				other.apps.Delete(r.PathValue("id"))
			}
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		u.mu.Lock()
		defer u.mu.Unlock()
		// A stopped process takes no app, or its loss would go unrecorded.
		if u.processes[p.pod.UID] != p || p.unreachable && !strings.HasPrefix(r.URL.Path, "/sandbox/") {
			panic(http.ErrAbortHandler)
		}
		mux.ServeHTTP(w, r)
	})
}

// registered returns the servers whose quorum names the coordinator, and that it does or does not exclude.
func (u *Uniffle) registered(coordinator *process, excluded bool) (servers []*process) {
	address := fmt.Sprintf("%s-headless:%d", coordinator.pod.Labels["app"], coordinator.rpcPort())
	for _, p := range u.processes {
		if !p.coordinator && p.pod.Namespace == coordinator.pod.Namespace && coordinator.excluded.Has(p.id()) == excluded &&
			slices.Contains(strings.Split(p.conf.GetString("rss.coordinator.quorum", ""), ","), address) {
			servers = append(servers, p)
		}
	}
	slices.SortFunc(servers, func(a, b *process) int { return cmp.Compare(a.id(), b.id()) })
	return servers
}

func (u *Uniffle) listNodes(w http.ResponseWriter, r *http.Request, coordinator *process) {
	type node struct {
		ID        string `json:"id"`
		IP        string `json:"ip"`
		GRPCPort  int    `json:"grpcPort"`
		NettyPort int    `json:"nettyPort"`
		JettyPort int    `json:"jettyPort"`
		Status    string `json:"status"`
	}
	nodes := []node{}
	for _, p := range u.registered(coordinator, r.URL.Query().Get("status") == "EXCLUDED") {
		nodes = append(nodes, node{p.id(), p.ip, p.rpcPort(), p.nettyPort(), p.httpPort(), "ACTIVE"})
	}
	_ = json.NewEncoder(w).Encode(struct {
		Code   int    `json:"code"`
		ErrMsg string `json:"errMsg"`
		Data   []node `json:"data"`
	}{0, "success", nodes})
}

// assign picks the server with the fewest apps, which is the one that a drain is after.
func (u *Uniffle) assign(w http.ResponseWriter, r *http.Request, coordinator *process) {
	servers := u.registered(coordinator, false)
	if len(servers) == 0 {
		http.Error(w, "no server takes work", http.StatusServiceUnavailable)
		return
	}
	slices.MinFunc(servers, func(a, b *process) int { return len(a.apps) - len(b.apps) }).hold(w, r)
}

func (p *process) hold(w http.ResponseWriter, r *http.Request) {
	p.apps.Insert(r.PathValue("id"))
	_, _ = fmt.Fprintln(w, p.pod.Name)
}
