package shuffle_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// loggedActions returns the service's lines of the action log, as "action object-name".
func loggedActions(s *shuffletest.Service, keelson *daemon.Process) []string {
	var actions []string
	for text := range strings.Lines(ReadFile(s.T, keelson.Log)) {
		var line struct{ Msg, Module, Action, Kind, Object, Reason string }
		// The last line may be only half written.
		if err := json.Unmarshal([]byte(text), &line); err != nil || line.Msg != "Changed" {
			continue
		}
		name, ours := strings.CutPrefix(line.Object, s.Namespace+"/")
		if !ours {
			continue
		}
		if line.Module != "shuffle" || line.Kind == "" || line.Reason == "" {
			s.Fatalf("the module, the kind or the reason is missing from: %s", text)
		}
		actions = append(actions, line.Action+" "+name)
	}
	return actions
}

func withVerbs(actions []string, verbs ...string) []string {
	return slices.DeleteFunc(actions, func(action string) bool {
		verb, _, _ := strings.Cut(action, " ")
		return !slices.Contains(verbs, verb)
	})
}

// awaitActions waits until the service's lines with one of the verbs are exactly these, in order.
func awaitActions(s *shuffletest.Service, keelson *daemon.Process, verbs []string, want ...string) {
	s.Helper()
	Eventually(s.T, func() error {
		got := withVerbs(loggedActions(s, keelson), verbs...)
		return Want("the logged actions", strings.Join(got, ", "), strings.Join(want, ", "))
	})
}

func TestEachChangeToAWorkloadIsLoggedOnce(t *testing.T) {
	c := bin.Start(t, "--replicas", "0")
	keelson := c.Daemon(t, "--modules", "shuffle")
	const (
		set    = shuffletest.ServerSet
		first  = set + "-0"
		second = set + "-1"
	)
	start := func(s *shuffletest.Service) *shuffletest.Service {
		// A late heartbeat on a busy machine would cancel a drain, and rightly be logged.
		s.Set("coordinator.conf", "rss.coordinator.server.heartbeat.timeout 600000")
		return s.Edit(`{shuffleServer: {replicas: 2}}`).Apply().Settle()
	}
	expect := func(s *shuffletest.Service, want ...string) {
		s.Helper()
		verbs := strings.Fields("StartDrain CancelDrain Release RevokeRelease Delete Scale StartRollout FinishRollout " +
			"StartTeardown FinishTeardown GiveUpData Adopt")
		awaitActions(s, keelson, verbs, want...)
	}
	shuffletest.RunCases(t, c, map[string]func(*shuffletest.Service){
		"an idle pass logs nothing": func(s *shuffletest.Service) {
			start(s).SawEverything()
			before := fmt.Sprint(loggedActions(s, keelson))
			Must(s.T, Contains(before, "Create "+set))
			s.SawEverything()
			Must(s.T, Want("the logged actions", fmt.Sprint(loggedActions(s, keelson)), before))
			expect(s)
		},
		"an eviction": func(s *shuffletest.Service) {
			start(s).Recycle(0)
			s.Settle().SawEverything()
			expect(s, "StartDrain "+first, "Release "+first)
		},
		"a cancelled drain": func(s *shuffletest.Service) {
			pod := start(s).Server(0)
			s.KeepsRefusing(pod, "may hold data")
			expect(s, "StartDrain "+first, "Release "+first)
			c.Annotate(s.T, pod, server.RequestedAnnotation, "")
			s.Settle().SawEverything()
			expect(s, "StartDrain "+first, "Release "+first, "CancelDrain "+first, "RevokeRelease "+first)
		},
		"a scale-down": func(s *shuffletest.Service) {
			start(s).Edit(`{shuffleServer: {replicas: 1}}`).Apply().Settle().SawEverything()
			awaitActions(s, keelson, []string{"StartDrain", "Scale"}, "StartDrain "+second, "Scale "+set)
		},
		"an upgrade of the servers": func(s *shuffletest.Service) {
			start(s).Edit(shuffletest.Upgraded).Apply().Settle().SawEverything()
			expect(s, "StartRollout "+set,
				"StartDrain "+second, "Release "+second, "Delete "+second,
				"StartDrain "+first, "Release "+first, "Delete "+first,
				"FinishRollout "+set)
		},
		"an upgrade of the coordinators": func(s *shuffletest.Service) {
			last := start(s).Coordinator(1)
			s.Edit(`{coordinator: {image: "` + shuffletest.SecondImage + `"}}`).Apply()
			Eventually(s.T, Gone(s.T, c, last))
			s.Settle().SawEverything()
			expect(s, "StartRollout rss-coordinator-demo-0", "StartRollout rss-coordinator-demo-1")
		},
		"a forced deletion": func(s *shuffletest.Service) {
			pod := start(s).Server(0)
			c.Annotate(s.T, pod, server.ForceAnnotation, "true")
			Must(s.T, s.Remove(pod))
			Eventually(s.T, Gone(s.T, c, pod))
			s.Settle().SawEverything()
			expect(s, "GiveUpData "+first)
		},
		"a teardown": func(s *shuffletest.Service) {
			rss := start(s).RSS()
			Must(s.T, c.Delete(s.Context(), rss))
			Eventually(s.T, Gone(s.T, c, rss))
			expect(s, "Delete rss-coordinator-demo", "StartTeardown demo", "StartDrain "+first, "StartDrain "+second,
				"Release "+first, "Release "+second, "FinishTeardown demo")
		},
	})
}
