//go:build peers

package ray_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// $CODEFLARE_VENV is a Python environment with the CodeFlare SDK, which brings its own Ray.
func TestRealRayRunsTheJobsOfTheCodeFlareSDKUnderOurRecipe(t *testing.T) {
	venv := os.Getenv("CODEFLARE_VENV")
	if venv == "" {
		t.Skip("it needs CODEFLARE_VENV")
	}
	t.Setenv("PATH", filepath.Join(venv, "bin")+":"+os.Getenv("PATH"))
	shell, c := newRayShell(t), bin.Start(t, "--replicas", "0")
	rayDaemon(t, c, "overrides: [{namespaces: [default], tokenEnabled: false, dashboardPeers: [{podSelector: {}}]}]")
	raytest.RunKubeRay(t, c)
	const imports = "import ray\nfrom codeflare_sdk import Cluster, ClusterConfiguration, RayJobClient, generate_cert\n"
	python := func(script string) (string, error) {
		return shell.run("export KUBECONFIG="+c.Kubeconfig, "python - <<'END'\n"+imports+script+"\nEND")
	}

	out, err := python(`Cluster(ClusterConfiguration(name="demo", namespace="default", num_workers=1)).apply()`)
	Must(t, errors.Join(err, Contains(out, "is ready")))
	raytest.AwaitOpenPorts(t, c, "default", "demo", "default", "dashboard client")
	raytest.AwaitOpenPorts(t, c, "default", "demo", "kube-public", "")
	shell.startAsPod(c, *rayPod(t, c, "default", "head"), headIP, "--head --num-cpus 1 --dashboard-host "+headIP)

	const submit = `
jobs = RayJobClient("http://` + headIP + `:8265")
job = jobs.submit_job(entrypoint="""python -c "import ray; ` + whereTasksRun + `" """)
import time
while not jobs.get_job_status(job).is_terminal(): time.sleep(0.5)
print(jobs.get_job_logs(job))`
	const connect = `
generate_cert.export_env("demo", "default")
ray.init("ray://` + headIP + `:10001")
` + whereTasksRun
	for _, script := range []string{submit, connect} {
		Eventually(t, func() error {
			out, err := python(script)
			return errors.Join(err, Contains(out, "task ran on "+headIP))
		})
	}
}
