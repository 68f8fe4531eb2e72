package standin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/e2e/sandbox/volumes"
)

// scene is a coordinator and two servers with Uniffle's default periods, on a clock of their own.
type scene struct {
	*testing.T
	*world
	release     string
	now         time.Time
	files       volumes.Files
	coordinator *process
	servers     []*process
}

func newScene(t *testing.T, release string) *scene {
	const ports = "rss.rpc.server.port 19997\nrss.jetty.http.port 19996\n"
	s := &scene{T: t, world: newWorld(), release: release, now: time.Unix(1e9, 0), files: volumes.Files{
		confDir + "/rss-env.sh":       "HADOOP_HOME=/hadoop",
		confDir + "/coordinator.conf": ports + "rss.coordinator.exclude.nodes.file.path /exclude\n",
		confDir + "/server.conf":      ports + "rss.coordinator.quorum c-headless:19997\n",
	}}
	s.coordinator = s.start(coordinatorContainer, "coordinator")
	s.servers = []*process{s.start(serverContainer, "server-0"), s.start(serverContainer, "server-1")}
	return s
}

func (s *scene) start(role, ip string) *process {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(ip), Labels: map[string]string{"app": "c"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: role, Image: "uniffle:" + s.release}}},
	}
	p, err := newProcess(pod, ip, func() volumes.Files { return s.files })
	if err != nil {
		s.Fatal(err)
	}
	s.processes[pod.UID] = p
	return p
}

func (s *scene) pass(seconds int) *scene {
	for range seconds {
		s.tick(s.now)
		s.now = s.now.Add(time.Second)
	}
	return s
}

func (s *scene) startJob() *scene {
	if err := s.startWide(s.coordinator, "job", time.Minute, s.now); err != nil {
		s.Fatal(err)
	}
	return s
}

func (s *scene) endJob() *scene {
	s.end(types.NamespacedName{Name: "job"})
	return s
}

func (s *scene) exclude() *scene {
	s.files["/exclude"] = "# a comment\n" + s.servers[1].id() + "\n"
	return s.pass(61)
}

func (s *scene) kill(p *process) *scene {
	delete(s.processes, p.pod.UID)
	return s
}

// states re-enacts each recorded state.
func states() map[string]func(*scene) {
	return map[string]func(*scene){
		"no-servers-yet":               func(s *scene) { s.pass(5) },
		"idle":                         func(s *scene) { s.pass(15) },
		"app-just-written":             func(s *scene) { s.pass(15).startJob().pass(1) },
		"with-app":                     func(s *scene) { s.pass(15).startJob().pass(30) },
		"excluded-with-app":            func(s *scene) { s.pass(15).startJob().exclude() },
		"excluded-app-just-ended":      func(s *scene) { s.pass(15).startJob().exclude().endJob().pass(1) },
		"excluded-idle":                func(s *scene) { s.pass(15).startJob().exclude().endJob().pass(30) },
		"excluded-server-just-gone":    func(s *scene) { s.pass(15).exclude().kill(s.servers[1]).pass(5) },
		"lost":                         func(s *scene) { s.pass(15).exclude().kill(s.servers[1]).pass(45) },
		"dead-server-assignable-again": func(s *scene) { s.pass(15).kill(s.servers[1]).pass(15) },
		"gauge-stale-holding-data": func(s *scene) {
			s.servers[1].conf["rss.server.app.expired.withoutheartbeat"] = "600000"
			s.pass(15).startJob().pass(120)
		},
		"coordinator-just-restarted": func(s *scene) {
			s.pass(15).startJob().exclude().kill(s.coordinator)
			s.coordinator = s.start(coordinatorContainer, "coordinator")
			s.pass(1)
		},
		"lost-alive-with-app-and-in-the-file": func(s *scene) {
			s.pass(15).startJob()
			s.servers[1].conf["rss.coordinator.quorum"] = "unreachable"
			s.exclude()
		},
		"unhealthy": func(s *scene) {
			s.servers[0].status = "UNHEALTHY"
			s.kill(s.servers[1]).pass(15)
		},
	}
}

// reply is what the stand-in and the recordings must agree on: every field that the stand-in writes.
type reply struct {
	Code    *int
	ErrMsg  string
	Metrics []struct {
		Name  string
		Value json.RawMessage
	}
	Data []struct {
		nodeReply
		userReply
	}
}

func summary(t *testing.T, body []byte, metrics []metricReply) (lines []string) {
	var r reply
	if err := json.Unmarshal(body, &r); err != nil {
		t.Fatal(err)
	}
	if r.Code != nil {
		lines = append(lines, fmt.Sprint("code ", *r.Code, " ", r.ErrMsg))
	}
	for _, item := range r.Data {
		if item.IP != "" && item.Timestamp == 0 {
			t.Errorf("%s has no timestamp", item.ID)
		}
		item.Timestamp = 0
		lines = append(lines, fmt.Sprintf("%+v", item))
	}
	for _, ours := range metrics {
		for _, metric := range r.Metrics {
			switch {
			case metric.Name != ours.Name:
			case len(ours.LabelValues) > 0:
				// This is the size of one app, which depends on the job.
				lines = append(lines, metric.Name)
			default:
				lines = append(lines, metric.Name+" "+strings.TrimSuffix(string(metric.Value), ".0"))
			}
		}
	}
	return lines
}

// renamer gives the recorded servers the stand-ins' addresses, in order.
func renamer(dir string) *strings.Replacer {
	var addresses, pairs []string
	for _, file := range []string{"nodes.json", "nodes-excluded.json"} {
		body, _ := os.ReadFile(filepath.Join(dir, file))
		addresses = append(addresses, regexp.MustCompile(`198\.51\.100\.\d+`).FindAllString(string(body), -1)...)
	}
	for i, address := range slices.Compact(slices.Sorted(slices.Values(addresses))) {
		pairs = append(pairs, address, fmt.Sprint("server-", i))
	}
	return strings.NewReplacer(pairs...)
}

func TestTheStandInRepliesAsRealUniffleDid(t *testing.T) {
	recorded, err := filepath.Glob("testdata/*/*")
	if err != nil || len(recorded) == 0 {
		t.Fatal("no recordings", err)
	}
	for _, dir := range recorded {
		t.Run(strings.TrimPrefix(dir, "testdata/"), func(t *testing.T) {
			s := newScene(t, filepath.Base(filepath.Dir(dir)))
			states()[filepath.Base(dir)](s)
			for file, request := range map[string]struct {
				to   *process
				path string
			}{
				"nodes.json":               {s.coordinator, "/api/server/nodes"},
				"nodes-excluded.json":      {s.coordinator, "/api/server/nodes?status=EXCLUDED"},
				"users.json":               {s.coordinator, "/api/app/userTotal"},
				"coordinator-metrics.json": {s.coordinator, "/metrics/server?name%5B%5D=exclude_server_num"},
				"server-metrics-all.json":  {s.servers[1], "/metrics/server"},
			} {
				theirs, err := os.ReadFile(filepath.Join(dir, file))
				if errors.Is(err, os.ErrNotExist) {
					continue
				}
				mux := http.NewServeMux()
				ours := httptest.NewRecorder()
				request.to.uniffleAPI(mux)
				mux.ServeHTTP(ours, httptest.NewRequestWithContext(t.Context(), http.MethodGet, request.path, nil))
				want := summary(t, []byte(renamer(dir).Replace(string(theirs))), request.to.metrics())
				if diff := cmp.Diff(want, summary(t, ours.Body.Bytes(), request.to.metrics())); diff != "" {
					t.Errorf("%s (-real +stand-in):\n%s", file, diff)
				}
			}
		})
	}
}
