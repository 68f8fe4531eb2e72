package standin

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/magiconair/properties"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/e2e/sandbox/volumes"
)

const (
	coordinatorContainer = "rss-coordinator"
	serverContainer      = "rss-shuffle-server"
	confDir              = "/data/rssadmin/rss/conf"
)

// process is the JVM of one coordinator or server.
type process struct {
	pod     *corev1.Pod
	ip      string
	release *version.Version
	files   func() volumes.Files
	// conf has lower-case keys, since Uniffle ignores their case.
	conf map[string]string
	// due is when each periodic task runs next.
	due map[string]time.Time

	// These are a coordinator's.
	nodes    map[string]node
	excluded sets.Set[string]
	appsSeen map[string]time.Time

	// These are a server's. partitions has an entry, perhaps 0, for each of its apps.
	partitions map[string]int
	appGauge   int
	totalApps  int
	status     string
}

// node is a server as a coordinator last heard from it.
type node struct {
	server *process
	status string
	heard  time.Time
}

// newProcess fails where Uniffle's start script, or its JVM, would.
func newProcess(pod *corev1.Pod, ip string, files func() volumes.Files) (*process, error) {
	p := &process{
		pod:        pod,
		ip:         ip,
		files:      files,
		release:    releaseOf(pod.Spec.Containers[0].Image),
		conf:       map[string]string{},
		due:        map[string]time.Time{},
		nodes:      map[string]node{},
		appsSeen:   map[string]time.Time{},
		partitions: map[string]int{},
		status:     "ACTIVE",
	}
	// Before 0.10, the image's own rss-env.sh is in a directory that the mount does not hide.
	setsHadoop := !p.atLeast(10) || strings.Contains(files()[path.Join(confDir, "rss-env.sh")], "HADOOP_HOME=")
	if !setsHadoop && p.env("HADOOP_HOME") == "" {
		return nil, fmt.Errorf("%s finds no Hadoop classes, as nothing sets HADOOP_HOME", pod.Name)
	}
	file := "server.conf"
	if p.isCoordinator() {
		file = "coordinator.conf"
	}
	// Java reads a line such as "=====" as an empty key, which the library refuses.
	lines := slices.Collect(strings.Lines(files()[path.Join(confDir, file)]))
	lines = slices.DeleteFunc(lines, func(line string) bool { return line[0] == '=' })
	loader := &properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(strings.Join(lines, "")))
	if err != nil {
		return nil, err
	}
	for _, key := range parsed.Keys() {
		p.conf[strings.ToLower(key)] = strings.TrimSpace(parsed.GetString(key, ""))
	}
	for option := range strings.FieldsSeq(p.env("JAVA_TOOL_OPTIONS")) {
		if key, value, ok := strings.Cut(strings.TrimPrefix(option, "-D"), "="); ok {
			p.conf[strings.ToLower(key)] = value
		}
	}
	return p, nil
}

// releaseOf returns the version in an image's tag, or 0.10.0 if the tag is not a version.
func releaseOf(image string) *version.Version {
	_, tag, _ := strings.Cut(image, ":")
	if release, err := version.ParseSemantic(tag); err == nil {
		return release
	}
	return version.MustParseSemantic("0.10.0")
}

func (p *process) atLeast(minor uint) bool { return p.release.AtLeast(version.MajorMinor(0, minor)) }

func (p *process) isCoordinator() bool { return p.pod.Spec.Containers[0].Name == coordinatorContainer }

func (p *process) frozen() bool { return p.pod.Annotations[knobs.PodState] == knobs.Frozen }

func (p *process) env(name string) string {
	for _, variable := range p.pod.Spec.Containers[0].Env {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}

func (p *process) number(key string, fallback int) int {
	if value, err := strconv.Atoi(p.conf[strings.ToLower(key)]); err == nil {
		return value
	}
	return fallback
}

func (p *process) millis(key string, fallback int) time.Duration {
	return time.Duration(p.number(key, fallback)) * time.Millisecond
}

func (p *process) httpPort() int { return p.number("rss.jetty.http.port", 19998) }
func (p *process) rpcPort() int  { return p.number("rss.rpc.server.port", 19999) }

func (p *process) rpcType() string {
	if p.atLeast(10) {
		return cmp.Or(p.conf["rss.rpc.server.type"], "GRPC_NETTY")
	}
	return cmp.Or(p.conf["rss.rpc.server.type"], "GRPC")
}

func (p *process) nettyPort() int {
	if p.rpcType() != "GRPC_NETTY" {
		return -1
	}
	return p.number("rss.server.netty.port", 17000)
}

func (p *process) id() string {
	if p.nettyPort() < 0 {
		return fmt.Sprintf("%s-%d", p.ip, p.rpcPort())
	}
	return fmt.Sprintf("%s-%d-%d", p.ip, p.rpcPort(), p.nettyPort())
}

// isDue reports whether a periodic task should run now. It first does so after delay.
func (p *process) isDue(task string, now time.Time, delay, period time.Duration) bool {
	if p.due[task].IsZero() {
		p.due[task] = now.Add(delay)
	}
	if now.Before(p.due[task]) {
		return false
	}
	p.due[task] = now.Add(period)
	return true
}

// tickCoordinator runs a coordinator's periodic tasks.
func (p *process) tickCoordinator(now time.Time) {
	if p.isDue("exclusions", now, 0, p.millis("rss.coordinator.exclude.nodes.check.interval.ms", 60000)) {
		// It finds nothing, and says nothing, if the path is not that of a file.
		p.excluded = sets.New[string]()
		for line := range strings.Lines(p.files()[p.conf["rss.coordinator.exclude.nodes.file.path"]]) {
			if line != "\n" && !strings.HasPrefix(strings.TrimSpace(line), "#") {
				p.excluded.Insert(strings.TrimSpace(line))
			}
		}
	}
	timeout := p.millis("rss.coordinator.server.heartbeat.timeout", 30000)
	if p.isDue("nodes", now, timeout/3, timeout/3) {
		for id, n := range p.nodes {
			if now.Sub(n.heard) > timeout {
				delete(p.nodes, id)
			}
		}
	}
	expiry := p.millis("rss.coordinator.app.expired", 60000)
	if p.isDue("apps", now, expiry/2, expiry/2) {
		for id, seen := range p.appsSeen {
			if now.Sub(seen) > expiry {
				delete(p.appsSeen, id)
			}
		}
	}
}

// tickServer runs a server's periodic tasks.
func (p *process) tickServer(now time.Time, others map[types.UID]*process) {
	period := p.millis("rss.server.app.expired.withoutHeartbeat", 60000) / 2
	if p.isDue("gauge", now, period, period) {
		p.appGauge = len(p.partitions)
	}
	if !p.isDue("heartbeat", now, p.millis("rss.server.heartbeat.delay", 10000), p.millis("rss.server.heartbeat.interval", 10000)) {
		return
	}
	quorum := strings.Split(p.conf["rss.coordinator.quorum"], ",")
	for _, c := range others {
		if !c.isCoordinator() || c.frozen() || c.pod.Namespace != p.pod.Namespace {
			continue
		}
		if slices.Contains(quorum, fmt.Sprintf("%s-headless:%d", c.pod.Labels["app"], c.rpcPort())) {
			c.nodes[p.id()] = node{server: p, status: p.status, heard: now}
		}
	}
}

// register is a job's registration of one shuffle with a server.
func (p *process) register(app string) {
	if _, known := p.partitions[app]; !known {
		p.totalApps++
	}
	p.partitions[app] += 3
}

// assignable returns the IDs of the servers that a coordinator gives to jobs, whether they are alive or not.
func (p *process) assignable() []string {
	var ids []string
	for id, n := range p.nodes {
		if n.status == "ACTIVE" && !p.excluded.Has(id) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
