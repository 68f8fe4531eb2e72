package platform_test

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

func TestCommandsNeedNoCluster(t *testing.T) {
	bad := ConfigFile(t, `modules:
  rey: {}
  lifecycle: {agents: [{name: a, namespace: b, selector: c, handler: nope, taintAfter: 5}]}
`)
	good := ConfigFile(t, "modules: {ray: {enabled: false}}\n")
	for name, tc := range map[string]struct {
		args  []string
		fails bool
		says  []string
	}{
		"validate accepts": {
			args: []string{"config", "validate", good},
			says: []string{"is valid"},
		},
		"validate names each error": {
			args:  []string{"config", "validate", bad},
			fails: true,
			says:  []string{"modules.rey", "agents[0].handler", "agents[0].taintAfter"},
		},
		"run checks the file first": {
			args:  []string{"run", "--config", bad},
			fails: true,
			says:  []string{"modules.rey"},
		},
		"a missing file": {
			args:  []string{"config", "validate", "absent.yaml"},
			fails: true,
			says:  []string{"absent.yaml"},
		},
		"print shows the file": {
			args: []string{"config", "print", "--config", good},
			says: []string{"clusterDomain: cluster.local\n    enabled: false"},
		},
		"the flag beats the file": {
			args: []string{"config", "print", "--config", good, "--modules", "ray"},
			says: []string{"clusterDomain: cluster.local\n    enabled: true"},
		},
		"an unknown module": {
			args:  []string{"run", "--modules", "rey"},
			fails: true,
			says:  []string{`unknown module "rey"`},
		},
		"a bad address": {
			args:  []string{"run", "--metrics-bind-address", "8080"},
			fails: true,
			says:  []string{"metrics.bindAddress"},
		},
		"a mistyped subcommand": {
			args:  []string{"config", "check"},
			fails: true,
			says:  []string{"unknown command"},
		},
		"no kubeconfig": {
			args:  []string{"run", "--kubeconfig", "absent"},
			fails: true,
			says:  []string{"absent"},
		},
		"version": {
			args: []string{"version", "-o", "json"},
			says: []string{`"version"`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := exec.CommandContext(t.Context(), bin.Keelson(), tc.args...).CombinedOutput()
			Must(t, Want("failure", err != nil, tc.fails))
			Must(t, Contains(string(out), tc.says...))
			Must(t, Want("a stack trace", strings.Contains(string(out), "goroutine "), false))
		})
	}
}

func TestTheDemoShowsEveryModuleAtWork(t *testing.T) {
	bin.ReserveSandbox(t)
	demo := exec.CommandContext(t.Context(), bin.Sandbox(), "demo", "--dir", t.TempDir())
	pipe, err := demo.StdoutPipe()
	Must(t, err)
	demo.Stderr = demo.Stdout
	Must(t, demo.Start())
	var out strings.Builder
	lines := bufio.NewScanner(pipe)
	var kubeconfig string
	for lines.Scan() {
		out.WriteString(lines.Text() + "\n")
		if path, found := strings.CutPrefix(lines.Text(), "  export KUBECONFIG="); found {
			kubeconfig = path
		}
		// Each command that the demo suggests must work.
		if words := strings.Fields(lines.Text()); kubeconfig != "" && len(words) > 1 && filepath.Base(words[0]) == "keelson" {
			said, err := exec.CommandContext(t.Context(), words[0], append(words[1:], "--kubeconfig", kubeconfig)...).CombinedOutput()
			if err != nil {
				t.Errorf("%s: %v\n%s", lines.Text(), err, said)
			}
		}
		if strings.Contains(lines.Text(), " capacity --cpu") {
			Must(t, demo.Process.Signal(syscall.SIGINT))
		}
	}
	if err := demo.Wait(); err != nil {
		t.Fatalf("%v:\n%s", err, &out)
	}

	for name, parts := range map[string][]string{
		"scheduler":       {"TopologyAffinityError", "zone 0 has 5, zone 1 has 5 free"},
		"a gang":          {"default/trainers needs 3 members at once: 2 fit", "pod trainers-"},
		"shuffle":         {"rss demo: Running", "waiting for 1 app(s) to end"},
		"a GPU plugin":    {"only 1 of its 2 nvidia.com/gpu", "its plugin is restarted", "condition GPUPluginFailed", "the taint and the condition are gone"},
		"lifecycle":       {"NoSchedule for reclaimed_cores", "the pod is evicted", "has 0 taints"},
		"ray":             {"mode: token", "ca.crt, ca.key"},
		"what to do next": {"kubectl get"},
	} {
		t.Run(name, func(t *testing.T) { Must(t, Contains(out.String(), parts...)) })
	}
}
