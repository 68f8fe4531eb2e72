//go:build release

package e2e

import (
	"errors"
	"os"
	"testing"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

func TestUpgradingFromTheLastReleaseRestartsNoUnifflePod(t *testing.T) {
	c := bin.Start(t, "--replicas", "0")
	launch, err := daemon.Load(c.Dir)
	Must(t, err)
	released, err := launch.Start(t.Context(), os.Getenv("KEELSON_RELEASED"), c.Dir, "released")
	Must(t, err)
	t.Cleanup(released.Kill)
	const paths = `{hostPathMounts: {/a: /a}, securityContext: {fsGroup: 1000}}`
	s := newService(t, c).edit(`{coordinator: ` + paths + `, shuffleServer: ` + paths + `}`).edit(`{shuffleServer: {replicas: 2}}`).apply().settle()
	before, busy := s.uids(), s.hold(0, "app")
	s.keepsRefusing(busy, "to end")
	Must(t, released.Stop())

	c.Daemon(t)
	s.sawEverything()
	s.keepsRefusing(busy, "to end")
	Must(t, errors.Join(Want("the pods", s.uids(), before), s.condition("ServersSynced", "ServersSynced"), Want("working servers", s.rss().Status.WorkingServers, 1)))

	// The drain that was under way ends, and the user's next rollout brings the new pods.
	s.end(busy, "app")
	s.recycle(0)
	Must(t, Want("ports before the rollout", len(s.server(0).Spec.Containers[0].Ports), 2))
	s.edit(upgraded).apply().awaitImages("0.10.1 0.10.1")
	Must(t, errors.Join(Want("ports after it", len(s.server(0).Spec.Containers[0].Ports), 3), Want("lost data", len(s.lostData()), 0)))
}
