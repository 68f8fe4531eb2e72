package shuffle_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/e2e/sandbox/standin"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
)

func TestNoTimerOrSilenceReleasesAServer(t *testing.T) {
	shuffletest.RunCases(t, bin.Start(t), map[string]func(*shuffletest.Service){
		"a job that is held up by one server keeps the next": func(s *shuffletest.Service) {
			s.Edit(`{shuffleServer: {drain: {clientTimeoutSeconds: 600}}}`).Set("coordinator.conf", "rss.coordinator.server.heartbeat.timeout 30000")
			pod, frozen := s.Apply().Settle().Server(0), s.Server(1)
			s.SetState(frozen, knobs.Frozen)
			s.AwaitKnobs(frozen)
			Must(s.T, standin.StartWideApp(s.Context(), s.Coordinator(0), "late", 10*time.Minute))
			s.KeepsRefusing(pod, "stuck on "+frozen.Name)
			s.SetState(frozen, "")
			s.KeepsRefusing(pod, "to end")
			s.End(pod, "late")
			Eventually(s.T, func() error { return s.Evict(pod) })
		},
		"a server that hangs for good holds up others only until jobs give up on it": func(s *shuffletest.Service) {
			pod := s.Apply().Settle().Server(0)
			s.SetState(s.Server(1), knobs.Frozen)
			Eventually(s.T, func() error { return s.Evict(pod) })
		},
		"a released server that gets a job is refused at once": func(s *shuffletest.Service) {
			pod := s.Apply().Settle().Server(0)
			s.KeepsRefusing(pod, "may hold data")
			Eventually(s.T, func() error { return Want("the label", s.Server(0).Labels["keelson.io/released"], "drained") })
			s.Hold(0, "late")
			Must(s.T, errors.Join(Refused(s.Remove(pod), "to end"), Refused(s.Evict(pod), "to end")))
		},
		"a coordinator that does not answer holds up the drain, and is named": func(s *shuffletest.Service) {
			pod, silent := s.Apply().Settle().Server(0), s.Coordinator(1)
			s.SetState(silent, knobs.Unreachable)
			s.AwaitKnobs(silent)
			s.KeepsRefusing(pod, "coordinator "+silent.Name+" does not answer")
			s.AwaitCondition("Ready", "CoordinatorUnreachable")
			s.SetState(silent, knobs.Crashed)
			Eventually(s.T, func() error { return s.Evict(pod) })
		},
		"a drain that is cancelled and started again needs a new confirmation": func(s *shuffletest.Service) {
			pod, coordinator := s.Edit(`{shuffleServer: {drain: {abandonAfterSeconds: 3}}}`).Apply().Settle().Hold(0, "first"), s.Coordinator(0)
			s.KeepsRefusing(pod, "to end")
			s.Cluster.Annotate(s.T, coordinator, knobs.VolumeLag, "24h")
			s.AwaitDrains()
			s.AwaitExcluded()
			s.End(pod, "first")
			s.KeepsRefusing(pod, coordinator.Name+" to read the exclusion file")
			s.SawEverything()
			s.KeepsRefusing(pod, coordinator.Name+" to read the exclusion file")
			s.Cluster.Annotate(s.T, coordinator, knobs.VolumeLag, "")
			Eventually(s.T, func() error { return s.Evict(pod) })
			Eventually(s.T, func() error { return Want("the file at rest", s.Exclusions().Data["exclude_nodes"], "") })
		},
		"a count of apps that is minutes old releases nothing": func(s *shuffletest.Service) {
			s.Edit(`{shuffleServer: {env: [{name: JAVA_TOOL_OPTIONS, value: "-DRSS.server.app.expired.withoutHeartbeat=600000"}]}}`)
			pod := s.Apply().Settle().Hold(0, "app")
			s.KeepsRefusing(pod, "to end")
			s.End(pod, "app")
			Eventually(s.T, func() error { return s.Evict(pod) })
		},
		"a server that never registers is drained as soon as the coordinators have read the file": func(s *shuffletest.Service) {
			s.Set("server.conf", "rss.server.heartbeat.delay 86400000").Apply().AwaitCondition("Ready", "ServersNotRegistered")
			pod := s.Server(0)
			Eventually(s.T, func() error { return s.Evict(pod) })
		},
		"a deleted server stops long before its grace period ends": func(s *shuffletest.Service) {
			pod := s.Edit(`{shuffleServer: {terminationGracePeriodSeconds: 3600}}`).Apply().Settle().Server(0)
			Must(s.T, Want("whether it has a preStop hook", pod.Spec.Containers[0].Lifecycle != nil, true))
			s.Recycle(0)
		},
	})
}

func TestDrainsDoNotFailOrStallJobs(t *testing.T) {
	const lastServers = "last servers that take work"
	shuffletest.RunCases(t, bin.Start(t), map[string]func(*shuffletest.Service){
		"a drain ends on Uniffle 0.9": func(s *shuffletest.Service) {
			pod := s.Edit(`{coordinator: {image: "uniffle:0.9.1"}, shuffleServer: {image: "uniffle:0.9.1"}}`).Apply().Settle().Hold(0, "app")
			s.KeepsRefusing(pod, "to end")
			s.AwaitExcluded(pod.Status.PodIP + "-19997")
			s.End(pod, "app")
			s.Recycle(0)
		},
		"an older Uniffle gets a condition, and can be upgraded": func(s *shuffletest.Service) {
			s.Edit(`{coordinator: {image: "uniffle:0.8.0"}, shuffleServer: {image: "uniffle:0.8.0"}}`).Apply()
			s.AwaitCondition("ExclusionEffective", "UniffleTooOld")
			s.AwaitReason("0.9.0 or later")
			s.Edit(shuffletest.Upgraded).Edit(`{coordinator: {image: "` + shuffletest.SecondImage + `"}}`).Apply().Settle().AwaitImages("0.10.1 0.10.1 0.10.1")
		},
		"an upgrade leaves a job its only server, also between its shuffles": func(s *shuffletest.Service) {
			s.Set("server.conf", "rss.server.app.expired.withoutHeartbeat 600000")
			pod := s.Edit(`{shuffleServer: {replicas: 1}}`).Apply().Settle().Hold(0, "app")
			Must(s.T, standin.EndShuffles(s.Context(), pod, "app"))
			s.Edit(shuffletest.Upgraded).Apply().AwaitDrainMessage(lastServers)
			s.StartOn(pod, s.Coordinator(0), "app")
			s.End(pod, "app")
			s.Settle().AwaitImages("0.10.1")
		},
		"a teardown leaves a job servers for its next shuffles": func(s *shuffletest.Service) {
			pod, rss := s.Apply().Settle().Hold(0, "app"), s.RSS()
			Must(s.T, s.Cluster.Delete(s.Context(), rss))
			s.AwaitDrainMessage(lastServers)
			s.AwaitExcluded()
			s.End(pod, "app")
			Eventually(s.T, Gone(s.T, s.Cluster, rss))
		},
		"a draining server takes work again when the only other one fails": func(s *shuffletest.Service) {
			pod := s.Edit(`{shuffleServer: {replicas: 2}}`).Apply().Settle().Hold(0, "app")
			s.KeepsRefusing(pod, "to end")
			s.SetState(s.Server(1), knobs.Crashed)
			s.KeepsRefusing(pod, lastServers)
			s.StartOn(pod, s.Coordinator(0), "next")
		},
		"a removed server stays excluded while a coordinator lists it": func(s *shuffletest.Service) {
			pod := s.Set("coordinator.conf", "rss.coordinator.server.heartbeat.timeout 600000").Apply().Settle().Server(0)
			s.Recycle(0)
			s.Settle().SawEverything()
			Must(s.T, Contains(s.Exclusions().Data["exclude_nodes"], shuffletest.ServerID(pod)))
			for i := range 2 {
				_, err := standin.StartApp(s.Context(), s.Coordinator(i), fmt.Sprint("app-", i))
				Must(s.T, err)
			}
		},
		"a coordinator's pod is edited, so that its kubelet refreshes the file": func(s *shuffletest.Service) {
			pod := s.Apply().Settle().Hold(0, "app")
			s.KeepsRefusing(pod, "to end")
			Must(s.T, Want("whether it was edited", s.Coordinator(0).Annotations["keelson.io/exclusions-written"] != "", true))
		},
	})
}
