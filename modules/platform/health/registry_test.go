package health

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
)

func newRegistry(t *testing.T) *Registry {
	t.Helper()
	registry, err := NewRegistry([]string{"a", "b"}, logr.Discard(), prometheus.NewRegistry())
	if err != nil {
		t.Fatal(err)
	}
	return registry
}

func TestAReplicaIsReadyOnceEachModuleHasStartedOrIsDegraded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := newRegistry(t)
		aStarted := registry.Module("a").BeginStarting()
		registry.Module("b").BeginStarting()
		go func() { _ = registry.Run(t.Context()) }()
		expect := func(when string, ready bool) {
			<-time.After(time.Second)
			if err := registry.Ready(nil); (err == nil) != ready {
				t.Errorf("%s, the check gives %v", when, err)
			}
		}

		aStarted()
		expect("while b starts", false)
		registry.Module("b").SetProblem("key", errors.New("no permission"))
		expect("while b is degraded", true)
		registry.Module("b").SetProblem("key", nil)
		expect("while b starts after all, and a serves already", true)
	})
}

func TestTheReportsStaySmallEnoughForTheLease(t *testing.T) {
	registry := newRegistry(t)
	many := slices.Repeat([]string{strings.Repeat("x", 2000)}, 1000)
	registry.Module("a").AddUndecodable(func() []string { return many })
	registry.refresh(map[string][]string{})
	summary := registry.Reports()
	text, err := json.Marshal(summary)
	if err != nil || len(text) > 4096 {
		t.Errorf("it takes %d bytes (%v)", len(text), err)
	}
	if _, listed := summary["b"]; listed || !strings.Contains(string(text), "995 more") {
		t.Errorf("it is %.200s", text)
	}
	if err := registry.Module("a").Degraded(); err != nil {
		t.Errorf("bad objects degrade the module: %v", err)
	}
}
