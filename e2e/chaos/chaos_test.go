package chaos_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

func TestNoFaultBreaksAPromise(t *testing.T) {
	t.Parallel()
	injectFaults(t, plan{seed: 1, rounds: 1, slowdown: 1})
}

const (
	chaosNodes  = 5
	chaosLease  = 5 * time.Second
	chaosConfig = `leaderElection: {leaseDuration: 5s, renewDeadline: 4s, retryPeriod: 250ms}
modules: {lifecycle: {coolDown: 1s, evictionsPerSecond: 5, agents: [{name: agent, namespace: default, selector: app=node-agent,
  handler: node, taintAfter: 500ms, evictAfter: 1s, evictSelector: app=victim, recoverAfter: 300ms},
  {name: plugin, namespace: default, selector: app=gpu-plugin, devices: [nvidia.com/gpu], handler: node, drainShuffle: false,
  taintAfter: 300ms, recoverAfter: 300ms, startupTaint: example.com/starting, repair: {after: 1s, restarts: 2, condition: PluginFailed}}]}}
`
)

// experiment runs two replicas under load, and injects faults.
type experiment struct {
	*testing.T
	c       *Cluster
	seed    uint64
	r       *rand.Rand
	checker *checker
	load    *load
	// Each replica reaches the API server through a link of its own.
	replicas [2]*daemon.Process
	links    [2]*link
	// injected counts the faults that are over, by name.
	injected map[string]int
	// emptied are the namespaces that faults have used, and left with no workload.
	emptied []string
}

// fault does some harm, and returns once the harm has been undone.
type fault struct {
	inject func(run faultRun)
	// endsLeader is true if no leader survives the fault.
	endsLeader bool
	// slow is true if the fault takes several times as long as the others.
	slow bool
}

// faultRun describes one injection of a fault.
type faultRun struct {
	// variant picks among the forms of a fault. It is one higher each time, so that a short test tries two of them.
	variant int
	// restart asks a lasting fault to restart both replicas while it is in force.
	restart bool
}

func (e *experiment) faults() map[string]fault {
	return map[string]fault{
		"kill the leader":             {inject: e.killLeader, endsLeader: true},
		"freeze the leader":           {inject: e.freezeLeader, endsLeader: true},
		"block the leader's renewals": {inject: e.blockRenewals, endsLeader: true},
		"restart the API server":      {inject: e.restartAPIServer, endsLeader: true, slow: true},
		"cut watches":                 {inject: e.cutWatches},
		"delay watches":               {inject: e.delayWatches},
		"fail writes":                 {inject: e.failWrites},
		"remove a CRD":                {inject: e.removeCRD},
		"undecodable RayCluster":      {inject: e.storeUndecodableRayCluster, slow: true},
		"undecodable shuffle service": {inject: e.storeUndecodableService, slow: true},
		"revoke a permission":         {inject: e.revokePermission, slow: true},
		"hang a tenant's servers":     {inject: e.hangServers, slow: true},
	}
}

// plan is one experiment's size.
type plan struct {
	seed   uint64
	rounds int
	// repeats is how many more times a round has each fault that is not slow. Those look for races, which take many tries.
	repeats int
	// slowdown stretches the time between the steps of the load.
	slowdown time.Duration
}

// injectFaults injects every fault in each round, and then checks for leaks.
func injectFaults(t *testing.T, p plan) {
	seed := p.seed
	c := bin.Start(t, "--replicas", "0", "--nodes", fmt.Sprint(chaosNodes), "--gpus", "1", "--config", ConfigFile(t, chaosConfig))
	c.RightsMayLapse = true
	c.DaemonEnv = []string{fmt.Sprint("GODEBUG=memprofilerate=", heapSampleBytes)}
	e := &experiment{
		T:        t,
		c:        c,
		seed:     seed,
		r:        rand.New(rand.NewPCG(seed, 0)),
		checker:  newChecker(t, c),
		injected: map[string]int{},
	}
	for i := range e.links {
		e.links[i] = newLink(t, c, e.checker, seed)
	}
	e.restartExited()
	e.load = newLoad(t, c, e.checker, seed)
	for i := range e.load.loops {
		e.load.loops[i].period *= p.slowdown
	}
	e.load.start()
	defer func() {
		e.load.stop()
		// A broken promise is reported even if a fault has ended the test early.
		t.Logf("faults: %v", e.injected)
		t.Logf("work: %s", e.checker)
		if err := e.checker.result(); err != nil {
			t.Error(err)
		}
	}()

	for range p.rounds {
		e.injectEach(e.faults(), p.repeats, true)
	}
	e.checkForLeaks()
}

// injectEach injects the faults one after another, in an order that the seed decides.
func (e *experiment) injectEach(faults map[string]fault, repeats int, restart bool) {
	names := slices.Sorted(maps.Keys(faults))
	quick := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return faults[name].slow })
	names = append(names, slices.Repeat(quick, repeats)...)
	e.r.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	for _, name := range names {
		// keelson must be at work again, or the fault would hit nothing.
		e.awaitProgress("scheduler")
		e.Log(time.Now().Format(time.TimeOnly), name)
		faults[name].inject(faultRun{variant: int(e.seed) - 1 + e.injected[name], restart: restart})
		e.injected[name]++
	}
}
