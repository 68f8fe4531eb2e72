package platform_test

import (
	"bufio"
	"errors"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

func TestCommandsNeedNoCluster(t *testing.T) {
	bad := ConfigFile(t, "modules: {rey: {}, lifecycle: {agents: [{name: a, namespace: b, selector: c, handler: nope, taintAfter: 5}]}}\n")
	good := ConfigFile(t, "modules: {ray: {enabled: false}}\n")
	for name, tc := range map[string]struct {
		args  []string
		fails bool
		says  []string
	}{
		"validate accepts":          {[]string{"config", "validate", good}, false, []string{"is valid"}},
		"validate names each fault": {[]string{"config", "validate", bad}, true, []string{"modules.rey", "agents[0].handler", "agents[0].taintAfter"}},
		"run checks the file first": {[]string{"run", "--config", bad}, true, []string{"modules.rey"}},
		"a missing file":            {[]string{"config", "validate", "absent.yaml"}, true, []string{"absent.yaml"}},
		"print shows the file":      {[]string{"config", "print", "--config", good}, false, []string{"clusterDomain: cluster.local\n    enabled: false"}},
		"the flag beats the file":   {[]string{"config", "print", "--config", good, "--modules", "ray"}, false, []string{"clusterDomain: cluster.local\n    enabled: true"}},
		"an unknown module":         {[]string{"run", "--modules", "rey"}, true, []string{`unknown module "rey"`}},
		"a bad address":             {[]string{"run", "--metrics-bind-address", "8080"}, true, []string{"metrics.bindAddress"}},
		"a mistyped subcommand":     {[]string{"config", "check"}, true, []string{"unknown command"}},
		"no kubeconfig":             {[]string{"run", "--kubeconfig", "absent"}, true, []string{"absent"}},
		"version":                   {[]string{"version", "-o", "json"}, false, []string{`"version"`}},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := exec.CommandContext(t.Context(), bin.Keelson(), tc.args...).CombinedOutput()
			Must(t, errors.Join(Want("failure", err != nil, tc.fails), Contains(string(out), tc.says...),
				Want("a stack trace", strings.Contains(string(out), "goroutine "), false)))
		})
	}
}

func TestTheDaemonLinksNoClusterOfItsOwn(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../..").Output()
	Must(t, err)
	for _, banned := range []string{"keelson/e2e", "go.etcd.io/etcd/server", "cmd/kube-apiserver"} {
		Must(t, Want("whether it imports "+banned, strings.Contains(string(out), banned), false))
	}
}

func TestTheDemoShowsEveryModuleAtWork(t *testing.T) {
	bin.ReserveSandbox(t)
	demo := exec.CommandContext(t.Context(), bin.Sandbox(), "demo", "--dir", t.TempDir())
	pipe, err := demo.StdoutPipe()
	demo.Stderr = demo.Stdout
	Must(t, errors.Join(err, demo.Start()))
	var out strings.Builder
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		if out.WriteString(lines.Text() + "\n"); strings.Contains(lines.Text(), "export KUBECONFIG=") {
			Must(t, demo.Process.Signal(syscall.SIGINT))
		}
	}
	Must(t, errors.Join(demo.Wait(), Contains(out.String(),
		"TopologyAffinityError", "zone 0 has 5, zone 1 has 5 free", "rss demo: Running", "waiting for 1 app(s) to end",
		"NoSchedule for reclaimed_cores", "the pod is evicted", "has 0 taints", "mode: token", "ca.crt, ca.key", "kubectl get")))
}
