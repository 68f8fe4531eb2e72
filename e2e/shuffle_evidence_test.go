package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/e2e/sandbox/standin"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// keepsRefusing repeats an eviction until it is refused for the given reason, and fails if it goes through first.
func (s *service) keepsRefusing(pod *corev1.Pod, why string) {
	s.Helper()
	s.awaitRetryLater(func() error { return s.evict(pod) }, why)
}

// startOn waits until a coordinator assigns an app to the pod.
func (s *service) startOn(pod, coordinator *corev1.Pod, app string) {
	s.Helper()
	Eventually(s.T, func() error {
		s.end(coordinator, app)
		got, err := standin.StartApp(s.Context(), coordinator, app)
		return errors.Join(err, Want("the server with the app", got, pod.Name))
	})
}

func (s *service) awaitKnobs(pod *corev1.Pod) {
	s.Helper()
	Eventually(s.T, func() error { return standin.CheckKnobs(s.Context(), pod) })
}

func TestNoTimerOrSilenceReleasesAServer(t *testing.T) {
	runServiceCases(t, bin.Start(t), map[string]func(*service){
		"a job that is held up by one server keeps the next": func(s *service) {
			s.edit(`{shuffleServer: {drain: {clientTimeoutSeconds: 600}}}`).set("coordinator.conf", "rss.coordinator.server.heartbeat.timeout 30000")
			pod, frozen := s.apply().settle().server(0), s.server(1)
			s.setState(frozen, knobs.Frozen)
			s.awaitKnobs(frozen)
			Must(s.T, standin.StartWideApp(s.Context(), s.coordinator(0), "late", 10*time.Minute))
			s.keepsRefusing(pod, "stuck on "+frozen.Name)
			s.setState(frozen, "")
			s.keepsRefusing(pod, "to end")
			s.end(pod, "late")
			Eventually(s.T, func() error { return s.evict(pod) })
		},
		"a server that hangs for good holds up others only until jobs give up on it": func(s *service) {
			pod := s.apply().settle().server(0)
			s.setState(s.server(1), knobs.Frozen)
			Eventually(s.T, func() error { return s.evict(pod) })
		},
		"a released server that gets a job is refused at once": func(s *service) {
			pod := s.apply().settle().server(0)
			s.keepsRefusing(pod, "may hold data")
			Eventually(s.T, func() error { return Want("the label", s.server(0).Labels["keelson.io/released"], "drained") })
			s.hold(0, "late")
			Must(s.T, errors.Join(refused(s.remove(pod), "to end"), refused(s.evict(pod), "to end")))
		},
		"a coordinator that does not answer holds up the drain, and is named": func(s *service) {
			pod, silent := s.apply().settle().server(0), s.coordinator(1)
			s.setState(silent, knobs.Unreachable)
			s.awaitKnobs(silent)
			s.keepsRefusing(pod, "coordinator "+silent.Name+" does not answer")
			s.awaitCondition("Ready", "CoordinatorUnreachable")
			s.setState(silent, knobs.Crashed)
			Eventually(s.T, func() error { return s.evict(pod) })
		},
		"a drain that is cancelled and started again needs a new confirmation": func(s *service) {
			pod, coordinator := s.edit(`{shuffleServer: {drain: {abandonAfterSeconds: 3}}}`).apply().settle().hold(0, "first"), s.coordinator(0)
			s.keepsRefusing(pod, "to end")
			s.c.Annotate(s.T, coordinator, knobs.VolumeLag, "24h")
			s.awaitDrains()
			s.awaitExcluded()
			s.end(pod, "first")
			s.keepsRefusing(pod, coordinator.Name+" to read the exclusion file")
			s.sawEverything()
			s.keepsRefusing(pod, coordinator.Name+" to read the exclusion file")
			s.c.Annotate(s.T, coordinator, knobs.VolumeLag, "")
			Eventually(s.T, func() error { return s.evict(pod) })
			Eventually(s.T, func() error { return Want("the file at rest", s.exclusions().Data["exclude_nodes"], "") })
		},
		"a count of apps that is minutes old releases nothing": func(s *service) {
			s.edit(`{shuffleServer: {env: [{name: JAVA_TOOL_OPTIONS, value: "-DRSS.server.app.expired.withoutHeartbeat=600000"}]}}`)
			pod := s.apply().settle().hold(0, "app")
			s.keepsRefusing(pod, "to end")
			s.end(pod, "app")
			Eventually(s.T, func() error { return s.evict(pod) })
		},
		"a server that never registers is drained as soon as the coordinators have read the file": func(s *service) {
			s.set("server.conf", "rss.server.heartbeat.delay 86400000").apply().awaitCondition("Ready", "ServersNotRegistered")
			pod := s.server(0)
			Eventually(s.T, func() error { return s.evict(pod) })
		},
		"a deleted server stops long before its grace period ends": func(s *service) {
			pod := s.edit(`{shuffleServer: {terminationGracePeriodSeconds: 3600}}`).apply().settle().server(0)
			Must(s.T, Want("whether it has a preStop hook", pod.Spec.Containers[0].Lifecycle != nil, true))
			s.recycle(0)
		},
	})
}

func TestDrainsDoNotFailOrStallJobs(t *testing.T) {
	const lastServers = "last servers that take work"
	runServiceCases(t, bin.Start(t), map[string]func(*service){
		"a drain ends on Uniffle 0.9": func(s *service) {
			pod := s.edit(`{coordinator: {image: "uniffle:0.9.1"}, shuffleServer: {image: "uniffle:0.9.1"}}`).apply().settle().hold(0, "app")
			s.keepsRefusing(pod, "to end")
			s.awaitExcluded(pod.Status.PodIP + "-19997")
			s.end(pod, "app")
			s.recycle(0)
		},
		"an older Uniffle gets a condition, and can be upgraded": func(s *service) {
			s.edit(`{coordinator: {image: "uniffle:0.8.0"}, shuffleServer: {image: "uniffle:0.8.0"}}`).apply()
			s.awaitCondition("ExclusionEffective", "UniffleTooOld")
			s.awaitReason("0.9.0 or later")
			s.edit(upgraded).edit(`{coordinator: {image: "` + secondImage + `"}}`).apply().settle().awaitImages("0.10.1 0.10.1 0.10.1")
		},
		"an upgrade leaves a job its only server, also between its shuffles": func(s *service) {
			s.set("server.conf", "rss.server.app.expired.withoutHeartbeat 600000")
			pod := s.edit(`{shuffleServer: {replicas: 1}}`).apply().settle().hold(0, "app")
			Must(s.T, standin.EndShuffles(s.Context(), pod, "app"))
			s.edit(upgraded).apply().awaitDrainMessage(lastServers)
			s.startOn(pod, s.coordinator(0), "app")
			s.end(pod, "app")
			s.settle().awaitImages("0.10.1")
		},
		"a teardown leaves a job servers for its next shuffles": func(s *service) {
			pod, rss := s.apply().settle().hold(0, "app"), s.rss()
			Must(s.T, s.c.Delete(s.Context(), rss))
			s.awaitDrainMessage(lastServers)
			s.awaitExcluded()
			s.end(pod, "app")
			Eventually(s.T, gone(s.T, s.c, rss))
		},
		"a draining server takes work again when the only other one fails": func(s *service) {
			pod := s.edit(`{shuffleServer: {replicas: 2}}`).apply().settle().hold(0, "app")
			s.keepsRefusing(pod, "to end")
			s.setState(s.server(1), knobs.Crashed)
			s.keepsRefusing(pod, lastServers)
			s.startOn(pod, s.coordinator(0), "next")
		},
		"a removed server stays excluded while a coordinator lists it": func(s *service) {
			pod := s.set("coordinator.conf", "rss.coordinator.server.heartbeat.timeout 600000").apply().settle().server(0)
			s.recycle(0)
			s.settle().sawEverything()
			Must(s.T, contains(s.exclusions().Data["exclude_nodes"], serverID(pod)))
			for i := range 2 {
				_, err := standin.StartApp(s.Context(), s.coordinator(i), fmt.Sprint("app-", i))
				Must(s.T, err)
			}
		},
		"a coordinator's pod is edited, so that its kubelet refreshes the file": func(s *service) {
			pod := s.apply().settle().hold(0, "app")
			s.keepsRefusing(pod, "to end")
			Must(s.T, Want("whether it was edited", s.coordinator(0).Annotations["keelson.io/exclusions-written"] != "", true))
		},
	})
}
