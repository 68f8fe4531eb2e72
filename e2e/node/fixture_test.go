//go:build node

// Package node_test tests keelson's image and chart on a real node. "make test-node" prepares what it needs.
package node_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodeutil "k8s.io/component-helpers/node/util"

	"github.com/keelson-io/keelson/e2e/node/guest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

const (
	// parts is where "make test-node" puts the guest's system, its programs and keelson's image.
	parts = "../../bin/node"
	// slowly is the patience for what takes an emulated machine much work.
	slowly = 5 * time.Minute
)

// realNode is a sandbox's control plane with one real node.
type realNode struct {
	*Cluster
	guest    *guest.Guest
	exporter exporter
}

var bin Binaries

func TestMain(m *testing.M) {
	bin = Build()
	m.Run()
}

func TestOnARealNode(t *testing.T) {
	n := startRealNode(t)
	Step(t, "the chart installs", func(t *testing.T) {
		// Without a limit, Go would spin on each of the guest's many virtual CPUs.
		n.tool(t, "helm", "install", "keelson", "../../deploy/helm/keelson", "--namespace", "keelson-system", "--create-namespace",
			"--values", "../kind/values.yaml", "--set", "replicas=1,resources.limits.cpu=2",
			// keelson may hear of a node's label before its plugin's pod. A safety limit then trips for a moment, and pauses repairs.
			"--set", "config.modules.lifecycle.coolDown=1s",
			"--set-json", "config.modules.lifecycle.agents[1]="+pluginAgent,
			"--set", fmt.Sprint("reporter.enabled=", n.hasOwnReporter()), "--wait", "--timeout", slowly.String())
	})
	n.exporter.start(t, n)
	t.Run("the black-box suite passes", func(t *testing.T) {
		suite := exec.CommandContext(t.Context(), parts+"/install.test", "-test.v")
		suite.Dir = "../install"
		suite.Env = append(os.Environ(), ExistingCluster+"="+n.Kubeconfig)
		out, err := suite.CombinedOutput()
		Must(t, errors.Join(err, Contains(string(out), "--- PASS: TestAnInstalledKeelsonWorks ")))
	})
	t.Run("Ray's NetworkPolicies decide real connections", n.testRayPolicies)
	t.Run("a pinned pod is where explain said", n.testExplain)
	t.Run("a restart of the kubelet finds room for init containers", n.testInitMemory)
	t.Run("churn", n.testChurn)
	t.Run("the reporter says what the checkpoints do", n.testReporter)
	t.Run("a device plugin that fails is repaired", n.testRepair)
}

func startRealNode(t *testing.T) *realNode {
	Must(t, guest.PrepareNetwork(t.Context()))
	logs := cmp.Or(os.Getenv("NODE_LOGS"), t.TempDir())
	Must(t, os.MkdirAll(logs, 0o700))
	n := &realNode{Cluster: bin.Start(t, "--real-nodes", "--nodes", "0", "--install=false"), exporter: newExporter()}
	n.tool(t, "kubectl", "apply", "--filename", "testdata/cluster.yaml")
	kubelet, err := exec.LookPath(program("kubelet"))
	Must(t, err)
	began := time.Now()
	n.guest, err = guest.Boot(t.Context(), guest.Options{
		Root:       parts + "/root",
		Programs:   map[string]string{"kubelet": kubelet, "agent": parts + "/agent"},
		Images:     append(n.exporter.images(t), parts+"/keelson.tar", busyboxImage(t), networkPoliciesImage(t)),
		Dir:        logs,
		Kubeconfig: n.Kubeconfig,
	})
	if n.guest != nil {
		t.Cleanup(func() { n.stop(t, logs) })
	}
	Must(t, err)
	Within(t, slowly, func() error {
		_, ready := nodeutil.GetNodeCondition(&n.node(t).Status, corev1.NodeReady)
		return Want("whether the node is Ready", ready != nil && ready.Status == corev1.ConditionTrue, true)
	})
	t.Logf("the node was Ready after %s, with kubelet %s", time.Since(began).Round(time.Second), n.node(t).Status.NodeInfo.KubeletVersion)
	return n
}

// stop keeps the guest's logs, and fails the test if keelson was restarted there.
func (n *realNode) stop(t *testing.T, logs string) {
	defer n.guest.Stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), time.Minute)
	defer cancel()
	text, err := n.guest.Run(ctx, "tail -n +1 /var/log/*.log /var/log/pods/*-system_*/*/*.log")
	if err != nil {
		text = err.Error()
	}
	Must(t, os.WriteFile(filepath.Join(logs, "guest.log"), []byte(text), 0o600))
	restarted := strings.Contains(text, "/keelson/1.log <==") || strings.Contains(text, "/reporter/1.log <==")
	Must(t, Want("whether keelson was restarted", restarted, false))
}

func (n *realNode) hasOwnReporter() bool { return n.exporter == ownReporter{} }

func (n *realNode) node(t *testing.T) *corev1.Node {
	return Read[corev1.Node](t, n.Cluster, "", guest.Node)
}

// program returns the variable of that name in capitals, such as $HELM, if it is set.
func program(name string) string { return cmp.Or(os.Getenv(strings.ToUpper(name)), name) }

// tool runs helm or kubectl.
func (n *realNode) tool(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := n.Exec(t, program(name), args...)
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", name, strings.Join(args, " "), err, out)
	}
	return out
}
