//go:build uniffle

package shuffle_test

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/deploy"
	"github.com/keelson-io/keelson/e2e/sandbox"
	"github.com/keelson-io/keelson/e2e/sandbox/container"
	"github.com/keelson-io/keelson/e2e/sandbox/kubelet"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

const (
	// slowly is the patience for what takes real Uniffle several of its periods.
	slowly         = 5 * time.Minute
	rowsPerShuffle = 100_000
)

// realCluster is a sandbox whose Uniffle pods are real.
type realCluster struct {
	*Cluster
	runtime *container.Runtime
	image   container.Image
	spark   string
	logs    string
}

func startRealCluster(t *testing.T) *realCluster {
	directory := func(variable, file string) string {
		dir, err := filepath.EvalSymlinks(os.Getenv(variable))
		if _, missing := os.Stat(filepath.Join(dir, file)); err != nil || missing != nil {
			t.Fatalf("set %s to a directory that has %s; see CONTRIBUTING.md", variable, file)
		}
		return dir
	}
	c := &realCluster{spark: directory("SPARK_HOME", "jars"), logs: cmp.Or(os.Getenv("UNIFFLE_LOGS"), t.TempDir()), image: container.Image{
		Uniffle: directory("UNIFFLE_HOME", "bin/start.sh"), Hadoop: directory("HADOOP_HOME", "bin/hadoop"), Java: directory("JAVA_HOME", "bin/javac"),
	}}
	Must(t, os.MkdirAll(c.logs, 0o700))
	var err error
	c.runtime, err = container.New(t.Context(), c.image, c.logs)
	Must(t, err)
	manifest, err := deploy.Files.ReadFile("keelson.yaml")
	Must(t, err)
	options := sandbox.Options{
		Options: kubelet.Options{Nodes: 4, Policy: "none", Scope: "container", Report: "nrt", Network: container.Network()},
		Dir:     c.logs, Manifest: manifest, Binary: bin.Keelson(), Replicas: 1, CRDs: true, StreamLists: true,
		Uniffle: func(kube kubernetes.Interface) kubelet.Supervisor {
			c.runtime.Kube = kube
			return c.runtime
		},
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(t.Context()))
	kubeconfig, ended := make(chan string, 1), make(chan error, 1)
	go func() {
		ended <- sandbox.Run(ctx, options, func(_ context.Context, cluster sandbox.Cluster) error {
			kubeconfig <- cluster.Kubeconfig
			return nil
		})
	}()
	select {
	case err := <-ended:
		t.Fatal(err)
	case path := <-kubeconfig:
		c.Cluster = bin.Connect(t, path)
	}
	t.Cleanup(func() {
		stop()
		Must(t, <-ended)
	})
	return c
}

// realService is the shipped example, with none of its periods cut.
type realService struct {
	*shuffletest.Service
	cluster *realCluster
}

func (c *realCluster) run(t *testing.T, name string, test func(*realService)) {
	t.Run(name, func(t *testing.T) {
		s := &realService{Service: &shuffletest.Service{T: t, Cluster: c.Cluster, Namespace: c.Namespace(t)}, cluster: c}
		s.Manifests = Example(t, "shuffle.yaml", s.Namespace)
		defer s.destroy()
		test(s)
	})
}

func (s *realService) start() *realService {
	s.Helper()
	s.Apply()
	Within(s.T, slowly, s.AtRest)
	return s
}

// destroy makes room for the next service.
func (s *realService) destroy() {
	Must(s.T, client.IgnoreNotFound(s.Cluster.Delete(s.Context(), s.Manifests[1])))
	Within(s.T, slowly, func() error {
		for _, pod := range s.Servers() {
			_ = s.Cluster.TryMerge(s.Context(), &pod, `{"metadata":{"annotations":{%q:"true"}}}`, server.ForceAnnotation)
		}
		return Want("pods", len(s.Cluster.Pods(s.T, s.Namespace)), 0)
	})
}

func (s *realService) load(pod *corev1.Pod) uniffle.Load {
	s.Helper()
	var load uniffle.Load
	Eventually(s.T, func() (err error) {
		load, err = uniffle.NewClient().Load(s.Context(), httpAddress(pod))
		return err
	})
	return load
}

func httpAddress(pod *corev1.Pod) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr(pod.Status.PodIP), 19996)
}

// drain evicts a pod as kubectl drain does, but every second and not every five, and returns once it is gone.
func (s *realService) drain(pod *corev1.Pod) {
	s.Helper()
	retry := time.Tick(time.Second)
	Within(s.T, slowly, func() error {
		<-retry
		return s.Evict(pod)
	})
	Within(s.T, slowly, Gone(s.T, s.Cluster, pod))
}

// staysFor keeps evicting a pod for as long as the fault under test lasts, and fails if that succeeds.
func (s *realService) staysFor(duration time.Duration, pod *corev1.Pod) {
	s.Helper()
	began := time.Now()
	Within(s.T, 2*duration, func() error {
		Must(s.T, Refused(s.Evict(pod), "may hold data"))
		return Want("whether the time is up", time.Since(began) > duration, true)
	})
}

// sparkJob is testdata/uniffle/Job.java.
type sparkJob struct {
	*testing.T
	cmd      *exec.Cmd
	input    io.WriteCloser
	lines    chan string
	shuffles int
}

// startJob uses the settings of deploy/examples/spark.yaml.
func (s *realService) startJob() *sparkJob {
	s.Helper()
	args := []string{
		"-Xmx1g", "-XX:TieredStopAtLevel=1", "-Djdk.net.hosts.file=" + s.cluster.runtime.HostsFile(),
		"-Dspark.ui.enabled=false", "-Dspark.driver.host=127.0.0.1", "-Dspark.sql.adaptive.enabled=false", "-Dspark.sql.warehouse.dir=" + s.TempDir(),
		"-cp", s.cluster.spark + "/jars/*:" + s.cluster.image.Uniffle + "/jars/client/spark3/*",
	}
	for _, name := range []string{"java.lang", "java.lang.invoke", "java.net", "java.nio", "java.util", "java.util.concurrent", "sun.nio.ch"} {
		args = append(args, "--add-opens=java.base/"+name+"=ALL-UNNAMED")
	}
	settings, _, _ := unstructured.NestedString(Example(s.T, "spark.yaml", s.Namespace)[0].Object, "data", "spark-defaults.conf")
	for line := range strings.Lines(settings) {
		if words := strings.Fields(line); len(words) == 2 && words[0] != "#" {
			args = append(args, "-D"+words[0]+"="+words[1])
		}
	}
	cmd := exec.CommandContext(s.Context(), s.cluster.image.Java+"/bin/java", append(args, "testdata/uniffle/Job.java", fmt.Sprint(rowsPerShuffle))...)
	log, logErr := os.CreateTemp(s.cluster.logs, "spark-*.log")
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	cmd.Env, cmd.Stderr = []string{"SPARK_LOCAL_IP=127.0.0.1"}, log
	Must(s.T, errors.Join(logErr, inputErr, outputErr, cmd.Start(), log.Close()))
	s.Log("Spark logs to", log.Name())

	j := &sparkJob{T: s.T, cmd: cmd, input: input, lines: make(chan string, 100)}
	go func() {
		defer close(j.lines)
		for scanner := bufio.NewScanner(output); scanner.Scan(); {
			j.lines <- scanner.Text()
		}
	}()
	j.expect("started")
	return j
}

func (j *sparkJob) send(command string) {
	j.Helper()
	_, err := fmt.Fprintln(j.input, command)
	Must(j.T, err)
}

// expect allows less than the 65 s that a job waits after it was given no server, or a dead one.
func (j *sparkJob) expect(want string) {
	j.Helper()
	select {
	case got, running := <-j.lines:
		if !running {
			j.Fatal("the Spark job failed")
		}
		Must(j.T, Want("the job's answer", got, want))
	case <-time.After(time.Minute):
		j.Fatal("the Spark job is stuck")
	}
}

func sumOf(shuffles int) string {
	return fmt.Sprint(shuffles * rowsPerShuffle * (rowsPerShuffle - 1) / 2)
}

func (j *sparkJob) beginShuffle() {
	j.shuffles++
	j.send("shuffle")
}

func (j *sparkJob) shuffle() *sparkJob {
	j.Helper()
	j.beginShuffle()
	j.expect(sumOf(1))
	return j
}

// finish reads all of the job's shuffles once more, and ends it.
func (j *sparkJob) finish() {
	j.Helper()
	j.send("reread")
	j.expect(sumOf(j.shuffles))
	Must(j.T, errors.Join(j.input.Close(), j.cmd.Wait()))
}
