package chaos_test

import (
	"fmt"
	"slices"
	"time"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// restartExited starts the replicas that have exited, as their kubelets would.
// A replica that the test did not kill may only have exited because it lost the Lease.
func (e *experiment) restartExited() {
	for i, p := range e.replicas {
		if p != nil && !HasExited(p) {
			continue
		}
		if p != nil {
			Must(e.T, Contains(ReadFile(e.T, p.Log), "leader election lost"))
		}
		e.replicas[i] = e.c.Daemon(e.T, "--kubeconfig", e.links[i].Kubeconfig)
	}
}

// await is Eventually, with both replicas kept running.
func (e *experiment) await(check func() error) {
	e.Helper()
	Eventually(e.T, func() error {
		e.restartExited()
		return check()
	})
}

// leader waits for a living replica to renew the Lease, and returns its index.
func (e *experiment) leader() (leader int) {
	since := time.Now()
	e.await(func() error {
		leader = slices.Index(e.links[:], e.checker.holderSince(since))
		return Want("whether there is a leader", leader >= 0, true)
	})
	return leader
}

func (e *experiment) kill(replica int) {
	e.replicas[replica].Kill()
	e.replicas[replica] = nil
}

// restartBoth replaces the follower and then the leader, so that the next leader has started during a fault.
func (e *experiment) restartBoth() {
	leader := e.leader()
	for _, replica := range []int{1 - leader, leader} {
		e.kill(replica)
		e.restartExited()
	}
}

// awaitMetric waits until the sum of a metric's series with these labels has a value on both replicas.
func (e *experiment) awaitMetric(want float64, name string, labelsAndValues ...string) {
	e.Helper()
	e.await(func() error {
		for i, replica := range e.replicas {
			metrics, err := e.c.TryScrape(e.T, replica)
			if err != nil {
				return err
			}
			what := fmt.Sprint(name, labelsAndValues, " on replica ", i)
			if err := Want(what, metrics.Sum(name, labelsAndValues...), want); err != nil {
				return err
			}
		}
		return nil
	})
}

func allModules() []string { return []string{"scheduler", "shuffle", "lifecycle", "ray"} }

// awaitProgress waits until each of the modules has done more work for the load.
func (e *experiment) awaitProgress(modules ...string) {
	e.Helper()
	var checks []func() error
	for _, module := range modules {
		switch module {
		case "scheduler":
			checks = append(checks, e.checker.expectMore(podsStarted, 5))
		case "lifecycle":
			checks = append(checks, e.checker.expectMore(nodeWrites, 1))
		case "ray":
			checks = append(checks, e.checker.expectMore(rayClusters, 1), e.checker.expectMore(rayCAs, 1))
		case "shuffle":
			checks = append(checks, e.editShuffleService())
		}
	}
	for _, check := range checks {
		e.await(check)
	}
}

// editShuffleService changes the spec of the load's service, and returns a check that keelson has seen the change.
func (e *experiment) editShuffleService() func() error {
	e.Helper()
	edited := e.load.Manifests[1].DeepCopy()
	e.await(func() error {
		return e.c.TryMerge(e.Context(), edited, `{"spec":{"coordinator":{"parameters":{"edit":%q}}}}`, time.Now())
	})
	return func() error {
		observed := e.load.RSS().Status.ObservedGeneration
		return Want("whether shuffle has seen an edit", observed >= edited.GetGeneration(), true)
	}
}
