//go:build uniffle

package shuffle_test

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// longerThanADrain is three times what an idle server needs to be released.
const longerThanADrain = 25 * time.Second

func TestRealSparkOnRealUniffle(t *testing.T) {
	c := startRealCluster(t)

	c.run(t, "idle servers go, and no job is given a dead one", func(s *realService) {
		s.start()
		for ordinal := range 3 {
			pod, began := s.Server(ordinal), time.Now()
			s.drain(pod)
			s.Logf("An idle server took %.1f s from the first eviction until it was gone", time.Since(began).Seconds())
			if ordinal < 2 {
				Within(s.T, slowly, s.AtRest)
			}
		}
		s.startJob().shuffle().finish()
	})

	c.run(t, "an eviction waits for the job", func(s *realService) {
		job, pod := s.start().startJob().shuffle(), s.Server(0)
		s.AwaitRetryLater(func() error { return s.Evict(pod) }, "to end")
		held := s.load(pod).Partitions
		job.shuffle()
		Must(s.T, errors.Join(Want("whether it holds data", held > 0, true), Want("its partitions after a new shuffle", s.load(pod).Partitions, held)))
		s.staysFor(longerThanADrain, pod)
		job.finish()
		ended := time.Now()
		s.drain(pod)
		s.Logf("A busy server was gone %.1f s after its job", time.Since(ended).Seconds())
	})

	c.run(t, "a full upgrade of both roles waits for the job", func(s *realService) {
		job := s.start().startJob().shuffle()
		before := s.Cluster.Pods(s.T, s.Namespace)
		s.Edit(shuffletest.Upgraded).Edit(`{coordinator: {image: "` + shuffletest.SecondImage + `"}}`).Apply()
		// The job needs a coordinator that knows a server at every moment of their roll.
		for _, pod := range before[:2] {
			Within(s.T, slowly, func() error {
				job.shuffle()
				return errors.Join(Gone(s.T, s.Cluster, &pod)(), s.Condition("Ready", "Ready"))
			})
		}
		Must(s.T, Want("the images while the job runs", s.Images(), "0.10.0 0.10.0 0.10.0"))
		job.finish()
		Within(s.T, slowly, func() error { return errors.Join(Want("the images", s.Images(), "0.10.1 0.10.1 0.10.1"), s.AtRest()) })
		s.startJob().shuffle().finish()
	})

	c.run(t, "a scale-down waits for the job", func(s *realService) {
		job := s.start().startJob().shuffle()
		s.Edit(`{shuffleServer: {replicas: 1, drain: {maxParallel: 2}}}`).Apply().AwaitDrains("1:Emptying", "2:Emptying")
		s.staysFor(longerThanADrain, s.Server(2))
		job.shuffle().finish()
		Within(s.T, slowly, func() error { return Want("the images", s.Images(), "0.10.0") })
	})

	c.run(t, "a teardown leaves the job servers for its next shuffles", func(s *realService) {
		job, rss := s.start().startJob().shuffle(), s.RSS()
		Must(s.T, s.Cluster.Delete(s.Context(), rss))
		s.AwaitDrains("0:Queued", "1:Queued", "2:Queued")
		s.staysFor(longerThanADrain, s.Server(0))
		job.shuffle().finish()
		ended := time.Now()
		Within(s.T, slowly, func() error {
			return errors.Join(Gone(s.T, s.Cluster, rss)(), Want("pods", len(s.Cluster.Pods(s.T, s.Namespace)), 0))
		})
		s.Logf("The service was gone %.1f s after its job", time.Since(ended).Seconds())
	})

	c.run(t, "an upgrade leaves the job its only server", func(s *realService) {
		s.Edit(`{shuffleServer: {replicas: 1}}`)
		job := s.start().startJob().shuffle()
		s.Edit(shuffletest.Upgraded).Apply().AwaitDrainMessage("last servers that take work")
		s.staysFor(longerThanADrain, s.Server(0))
		job.shuffle().finish()
		Within(s.T, slowly, func() error { return errors.Join(Want("the images", s.Images(), "0.10.1"), s.AtRest()) })
	})

	c.run(t, "a job that is held up by one server keeps the next", func(s *realService) {
		job, servers := s.start().startJob(), s.Servers()
		// Only the driver's connections tell in which order it registers.
		for i := range servers {
			s.SetState(&servers[i], knobs.Frozen)
			Eventually(s.T, func() error {
				_, err := uniffle.NewClient().Load(s.Context(), httpAddress(&servers[i]))
				return Refused(err, "timeout")
			})
		}
		job.beginShuffle()
		first := -1
		Eventually(s.T, func() error {
			out, err := exec.CommandContext(s.Context(), "ss", "-Htn", "state", "established").Output()
			first = slices.IndexFunc(servers, func(pod corev1.Pod) bool {
				return strings.Contains(strings.ReplaceAll(string(out), "]", ""), pod.Status.PodIP+":19997")
			})
			return errors.Join(err, Want("whether the driver has dialled a server", first >= 0, true))
		})
		next := &servers[(first+1)%3]
		s.SetState(next, "")
		s.SetState(&servers[(first+2)%3], "")
		Must(s.T, Want("the partitions before the job's registration", s.load(next).Partitions, 0))
		s.staysFor(longerThanADrain, next)
		s.AwaitDrainMessage("stuck on " + servers[first].Name)
		s.SetState(&servers[first], "")
		job.expect(sumOf(1))
		Must(s.T, Want("whether the job came late", s.load(next).Partitions > 0, true))
		s.staysFor(longerThanADrain, next)
		job.finish()
		s.drain(next)
	})

	c.run(t, "a coordinator that does not answer holds up the drain", func(s *realService) {
		job, pod, silent := s.start().startJob(), s.Server(0), s.Coordinator(0)
		s.Cluster.Annotate(s.T, silent, knobs.VolumeLag, "24h")
		s.SetState(silent, knobs.Unreachable)
		s.AwaitRetryLater(func() error { return s.Evict(pod) }, silent.Name+" does not answer")
		s.staysFor(longerThanADrain, pod)
		job.shuffle()
		Must(s.T, Want("whether that coordinator assigned it", s.load(pod).Partitions > 0, true))
		s.Cluster.Annotate(s.T, silent, knobs.VolumeLag, "")
		s.SetState(silent, "")
		s.AwaitRetryLater(func() error { return s.Evict(pod) }, "to end")
		job.finish()
		s.drain(pod)
	})

	c.run(t, "a drain that is cancelled and started again needs a new confirmation", func(s *realService) {
		s.Edit(`{coordinator: {count: 1}, shuffleServer: {drain: {abandonAfterSeconds: 4}}}`)
		job, pod, coordinator := s.start().startJob(), s.Server(0), s.Coordinator(0)
		excludes := func(want bool) func() error {
			return func() error {
				view, err := uniffle.NewClient().View(s.Context(), httpAddress(coordinator))
				got := slices.ContainsFunc(view.Nodes[pod.Status.PodIP], func(n uniffle.Node) bool { return n.Excluded })
				return errors.Join(err, Want("whether the coordinator excludes it", got, want))
			}
		}
		s.AwaitRetryLater(func() error { return s.Evict(pod) }, "just before its exclusion")
		s.Cluster.Annotate(s.T, coordinator, knobs.VolumeLag, "40s")
		s.AwaitDrains()
		// The file without the server is now on its way, and the next one follows it by some seconds.
		s.AwaitExcluded()
		lifted := time.Now()
		// A coordinator looks at its file now and then, and would skip one that was there for a moment only.
		Eventually(s.T, func() error {
			Must(s.T, excludes(true)())
			return Want("whether the file will be there for long enough", time.Since(lifted) > 8*time.Second, true)
		})
		// The longer patience starts the drain again.
		s.Cluster.Merge(s.T, s.RSS(), `{"spec":{"shuffleServer":{"drain":{"abandonAfterSeconds":600}}}}`)
		s.staysFor(longerThanADrain, pod)
		Must(s.T, excludes(true)())
		Eventually(s.T, func() error {
			Must(s.T, Refused(s.Evict(pod), "may hold data"))
			return excludes(false)()
		})
		s.Cluster.Annotate(s.T, coordinator, knobs.VolumeLag, "24h")
		job.shuffle()
		Must(s.T, Want("whether it was assigned in between", s.load(pod).Partitions > 0, true))
		s.Cluster.Annotate(s.T, coordinator, knobs.VolumeLag, "")
		s.AwaitRetryLater(func() error { return s.Evict(pod) }, "to end")
		job.finish()
		s.drain(pod)
	})

	c.run(t, "a count of apps that is minutes old releases nothing", func(s *realService) {
		const key = "RSS.server.app.expired.withoutHeartbeat"
		s.EditFile("server.conf", func(text string) string { return text + "=====\n" + key + " 600000\n" })
		s.Edit(fmt.Sprintf(`{shuffleServer: {env: [{name: JAVA_TOOL_OPTIONS, value: "-D%s=1200000"}]}}`, key))
		job, pod := s.start().startJob().shuffle(), s.Server(0)
		s.staysFor(2*longerThanADrain, pod)
		Must(s.T, Want("its count of apps", s.load(pod).Apps, 0))
		job.finish()
		s.drain(pod)
	})
}
