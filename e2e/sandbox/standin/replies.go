package standin

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// nodeReply has the fields of a server's entry that do not depend on its machine.
type nodeReply struct {
	ID        string `json:"id"`
	IP        string `json:"ip"`
	GRPCPort  int    `json:"grpcPort"`
	NettyPort int    `json:"nettyPort"`
	JettyPort int    `json:"jettyPort,omitempty"`
	Status    string `json:"status"`
	Timestamp int64  `json:"timestamp"`
}

type metricReply struct {
	Name        string   `json:"name"`
	Value       float64  `json:"value"`
	LabelValues []string `json:"labelValues"`
}

type userReply struct {
	UserName string `json:"userName"`
	AppNum   int    `json:"appNum"`
}

// uniffleAPI answers as the process's release does.
func (p *process) uniffleAPI(mux *http.ServeMux) {
	mux.HandleFunc("GET /metrics/server", func(w http.ResponseWriter, r *http.Request) {
		names := r.URL.Query()["name[]"]
		metrics := slices.DeleteFunc(p.metrics(), func(m metricReply) bool { return len(names) > 0 && !slices.Contains(names, m.Name) })
		_ = json.NewEncoder(w).Encode(map[string][]metricReply{"metrics": metrics})
	})
	if !p.isCoordinator() {
		return
	}
	mux.HandleFunc("GET /api/server/nodes", func(w http.ResponseWriter, r *http.Request) {
		succeed(w, p.listNodes(strings.EqualFold(r.URL.Query().Get("status"), "EXCLUDED")))
	})
	if !p.atLeast(9) {
		return
	}
	mux.HandleFunc("GET /api/app/userTotal", func(w http.ResponseWriter, _ *http.Request) {
		users := []userReply{}
		if len(p.appsSeen) > 0 {
			users = append(users, userReply{UserName: "user", AppNum: len(p.appsSeen)})
		}
		succeed(w, users)
	})
}

func succeed[T any](w http.ResponseWriter, data []T) {
	_ = json.NewEncoder(w).Encode(struct {
		Code   int    `json:"code"`
		Data   []T    `json:"data"`
		ErrMsg string `json:"errMsg"`
	}{Code: 0, Data: data, ErrMsg: "success"})
}

func (p *process) metrics() []metricReply {
	if p.isCoordinator() {
		return []metricReply{{Name: "exclude_server_num", Value: float64(len(p.excluded))}}
	}
	partitions := 0
	var sizes []metricReply
	for app, count := range p.partitions {
		partitions += count
		sizes = append(sizes, metricReply{Name: "topN_of_total_data_size_for_app", Value: float64(count), LabelValues: []string{app}})
	}
	return append([]metricReply{
		{Name: "app_num_with_node", Value: float64(p.appGauge)},
		{Name: "partition_num_with_node", Value: float64(partitions)},
		{Name: "total_app_num", Value: float64(p.totalApps)},
	}, sizes...)
}

func (p *process) listNodes(excluded bool) []nodeReply {
	nodes := []nodeReply{}
	if excluded && !p.atLeast(9) {
		return nodes
	}
	// Uniffle 0.9 lists the lines of the file, whatever they are, and keeps excluded servers in the other list.
	if excluded && !p.atLeast(10) {
		for _, line := range sets.List(p.excluded) {
			nodes = append(nodes, nodeReply{ID: line, NettyPort: -1, Status: "EXCLUDED"})
		}
		return nodes
	}
	for _, id := range slices.Sorted(maps.Keys(p.nodes)) {
		if p.atLeast(10) && p.excluded.Has(id) != excluded {
			continue
		}
		server := p.nodes[id].server
		reply := nodeReply{ID: id, IP: server.ip, GRPCPort: server.rpcPort(), NettyPort: server.nettyPort(), Status: p.nodes[id].status}
		reply.Timestamp = p.nodes[id].heard.UnixMilli()
		if p.atLeast(10) {
			reply.JettyPort = server.httpPort()
		}
		nodes = append(nodes, reply)
	}
	return nodes
}
