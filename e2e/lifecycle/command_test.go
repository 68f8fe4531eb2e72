package lifecycle_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// nodesCommand runs "keelson nodes" with a pool's configuration.
type nodesCommand struct{ *lifecycletest.Pool }

func (n nodesCommand) run(args string) (string, error) {
	return n.Cluster.Run(n.T, strings.Fields("nodes --config "+n.Config+" "+args)...)
}

func (n nodesCommand) succeeds(args string, says ...string) {
	n.Helper()
	out, err := n.run(args)
	if err != nil {
		n.Fatalf("%s: %v: %s", args, err, out)
	}
	Must(n.T, Contains(out, says...))
}

func (n nodesCommand) fails(args string, says ...string) {
	n.Helper()
	out, err := n.run(args)
	if err == nil {
		n.Fatalf("%s went through: %s", args, out)
	}
	Must(n.T, Contains(out, says...))
}

// file saves a Node named "own" as an editor on Windows might.
func (n nodesCommand) file(body string) string {
	const head = "\ufeff---\r\n# by hand\r\napiVersion: v1\r\nkind: Node\r\nmetadata: {name: own}\r\n"
	path := filepath.Join(n.TempDir(), "node.yaml")
	Must(n.T, os.WriteFile(path, []byte(head+body), 0o600))
	return path
}

func TestLifecycleShowsInTheNodesCommand(t *testing.T) {
	// The command only prints this address. Nothing dials it.
	const withAddress = "status: {addresses: [{type: InternalIP, address: 192.0.2.7}]}"
	runPoolCases(t, map[string]func(*lifecycletest.Pool){
		"list and get show health, taints, the next step and the cause": func(p *lifecycletest.Pool) {
			p.Configure("", "name: agent, selector: app=agent, taintAfter: 500ms, evictAfter: 1h").Grow(3).Start()
			p.BreakAgent(0)
			p.AwaitTaints(0, lifecycletest.ReclaimedTaint)
			p.AwaitPassAfter(time.Now())
			n := nodesCommand{Pool: p}
			n.succeeds("list", "Unhealthy", "node.kubernetes.io/unschedulable:NoSchedule:reclaimed_cores",
				"eviction in 59m", "pod "+p.Namespace+"/agent-0 is not Ready", "Healthy")
			n.succeeds("get -o json "+p.NodeName(1), `"kind": "Node"`)
		},
		"bad selectors and bad files are refused": func(p *lifecycletest.Pool) {
			n := nodesCommand{Pool: p.Configure("")}
			n.fails("list --field-selector spec.podCIDR=x", `"spec.podCIDR" is not supported`)
			n.fails("watch -l =", "label selector")
			n.fails("create -f "+n.file("sepc: {}"), "sepc")
		},
		"a dry run validates, and stores nothing": func(p *lifecycletest.Pool) {
			n := nodesCommand{Pool: p.Configure("")}
			n.succeeds("create --dry-run -f "+n.file(withAddress), "node/own created (dry run)")
			n.fails("get own", "not found")
			n.fails("create --dry-run -f "+n.file("spec: {podCIDRs: [nonsense]}"), "spec.podCIDRs[0]")
		},
		"a node is created, updated, located and deleted": func(p *lifecycletest.Pool) {
			n := nodesCommand{Pool: p.Configure("")}
			n.succeeds("create -f "+n.file(withAddress), "node/own created")
			n.succeeds("update -f "+n.file("spec: {unschedulable: true}"), "node/own updated")
			n.succeeds("list --field-selector spec.unschedulable=true", "own", "SchedulingDisabled")
			n.succeeds("locate own", "https://192.0.2.7:10250")
			n.succeeds("locate http:own:9100", "http://192.0.2.7:9100")
			n.fails("locate ftp:own:21", "must be name, name:port")
			n.succeeds("update --status -f "+n.file("status: {addresses: [{type: InternalIP, address: 127.0.0.1}]}"), "updated")
			n.fails("locate own", "not allowed")
			n.succeeds("delete own", "node/own deleted")
			n.fails("delete own", "not found")
		},
	})
}
