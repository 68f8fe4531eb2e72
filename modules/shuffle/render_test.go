package shuffle

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/properties"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// demo is a valid resource with YAML laid over its spec.
func demo(t *testing.T, spec string) *v1alpha1.RemoteShuffleService {
	t.Helper()
	const role = "image: uniffle, xmxSize: 1G, configDir: /conf, hostNetwork: false"
	rss := &v1alpha1.RemoteShuffleService{}
	rss.Name, rss.Namespace, rss.UID = "demo", "ns", "uid"
	for _, text := range []string{
		"{configMapName: conf, coordinator: {" + role + ", excludeNodesFilePath: /coo/exclude}, shuffleServer: {" + role + ", upgradeStrategy: {type: FullUpgrade}}}", spec,
	} {
		if err := yaml.UnmarshalStrict([]byte(text), &rss.Spec); err != nil {
			t.Fatal(err)
		}
	}
	return rss
}

func mustRender(t *testing.T, rss *v1alpha1.RemoteShuffleService, serverConf string) *rendered {
	t.Helper()
	r, err := render(rss, &corev1.ConfigMap{Data: map[string]string{"coordinator.conf": "", "server.conf": serverConf, "log4j2.xml": ""}})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestCoordinatorsHaveUnifflesNamesAndTheFilesFullPath(t *testing.T) {
	rss := demo(t, "coordinator: {rpcPort: 1000, rpcNodePort: [30001, 30011], httpNodePort: [30002, 30012], headlessServiceAnnotations: [{a: b}]}")
	account, exclusions, services, deployments := coordinator.GenerateCoordinators(rss)
	got := []string{account.Name, fmt.Sprint(exclusions.Name, exclusions.Data)}
	for _, s := range services {
		rpc := s.Spec.Ports[0]
		got = append(got, fmt.Sprint(s.Name, " ", rpc.Port, rpc.TargetPort.IntVal, rpc.NodePort, s.Annotations))
	}
	expect(t, "objects", append(got, deployments[1].Name, coordinator.GenerateAddresses(rss)), []string{
		"rss-coordinator-demo", "rss-coordinator-demomap[exclude:]",
		"rss-coordinator-demo-0 19997 1000 30001 map[]", "rss-coordinator-demo-0-headless 19997 1000 0 map[a:b]",
		"rss-coordinator-demo-1 19997 1000 30011 map[]", "rss-coordinator-demo-1-headless 19997 1000 0 map[]",
		"rss-coordinator-demo-1", "rss-coordinator-demo-0-headless:1000,rss-coordinator-demo-1-headless:1000",
	})
	expect(t, "properties", coordinator.GenerateProperties(rss), map[coordinator.PropertyKey]string{
		"rss.rpc.server.port": "1000", "rss.jetty.http.port": "19996", "rss.coordinator.exclude.nodes.file.path": "/coo/exclude",
	})
}

func TestBothRolesGetTheirSecurityContextAndAProbe(t *testing.T) {
	const role = "{rpcPort: 1000, securityContext: {runAsUser: 7}, env: [{name: XMX_SIZE, value: 9G}, {name: OWN}]}"
	r := mustRender(t, demo(t, "{coordinator: "+role+", shuffleServer: "+role+"}"), "")
	for _, pod := range []corev1.PodSpec{r.coordinators[0].Spec.Template.Spec, r.servers.Spec.Template.Spec} {
		env := pod.Containers[0].Env
		expect(t, "user, probe and environment",
			fmt.Sprint(*pod.SecurityContext.RunAsUser, pod.Containers[0].ReadinessProbe.TCPSocket.Port.IntVal, " ", env[len(env)-5].Value, " ", env[len(env)-1].Name), "7 1000 1G OWN")
	}
	expect(t, "the surge", r.coordinators[0].Spec.Strategy.RollingUpdate.MaxSurge.IntVal, 0)
}

func TestOneSpecAlwaysRendersTheSameBytes(t *testing.T) {
	const role = "{hostPathMounts: {/a: /a, /b: /b, /c: /c, /d: /d}, securityContext: {fsGroup: 1}}"
	digest := func(conf string) string {
		r := mustRender(t, demo(t, "{coordinator: "+role+", shuffleServer: "+role+"}"), conf)
		return workload.Digest(r.coordinators) + workload.Digest(r.servers)
	}
	for range 20 {
		expect(t, "the digest", digest("b=2\n# note\na : 1"), digest("a 1\nb 2\n"))
	}
	if digest("a 1") == digest("a 2") {
		t.Error("a changed property changes no template")
	}
}

func TestBasePathHasOnlyWritableDataMounts(t *testing.T) {
	rss := demo(t, `shuffleServer:
  hostPathMounts: {/logs: /logs, /ssd: /data2/}
  logHostPath: /logs
  volumes: [{name: s, secret: {}}, {name: c, configMap: {}}, {name: d, emptyDir: {}}]
  volumeMounts: [{name: s, mountPath: /s}, {name: c, mountPath: /c}, {name: d, mountPath: /ro, readOnly: true}, {name: claim, mountPath: /data10}]`)
	expect(t, "basePath", server.GenerateProperties(rss)["rss.storage.basePath"], "/data10/rssdata,/data2/rssdata")
	if conf := mustRender(t, demo(t, "{}"), "rss.storage.basePath /mine").serverConfig.Data["server.conf"]; !strings.Contains(conf, "rss.storage.basePath /mine\n") {
		t.Errorf("with no data mount, the user's value is gone:\n%s", conf)
	}
}

func TestPathsStayTextInShellCommands(t *testing.T) {
	root := t.TempDir()
	mount := filepath.Join(root, `a b;touch x $(touch y) 'q'`)
	for _, dir := range []string{mount + "/rssdata/app", mount + "/keep", root + "/a/keep"} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	rss := demo(t, fmt.Sprintf("shuffleServer: {hostPathMounts: {/host/logs: %q}, logHostPath: /host/logs, securityContext: {runAsUser: %d, fsGroup: %d}}", mount, os.Getuid(), os.Getgid()))
	pod := server.GenerateSts(rss).Spec.Template.Spec
	scripts := []string{pod.Containers[0].Lifecycle.PreStop.Exec.Command[2]}
	for _, c := range pod.InitContainers {
		expect(t, "privileged", c.SecurityContext.Privileged, nil)
		scripts = append(scripts, strings.ReplaceAll(c.Command[2], "$$", "$"))
	}
	for _, script := range scripts {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
		cmd.Dir = root
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v: %s", script, err, out)
		}
	}
	left, _ := filepath.Glob(root + "/*/*")
	top, _ := os.ReadDir(root)
	data, _ := os.ReadDir(mount + "/rssdata")
	info, _ := os.Stat(mount)
	expect(t, "what is left", left, []string{root + "/a/keep", mount + "/keep", mount + "/rssdata"})
	expect(t, "scripts, entries at the top, entries of data, mode", fmt.Sprint(len(scripts), len(top), len(data), info.Mode().Perm()), "3 2 0 -rwxrwxrwx")
}

func TestTheHookKillsTheJVMBeforeItWipesTheDisks(t *testing.T) {
	home := t.TempDir()
	data := filepath.Join(home, "disk/rssdata/app")
	rss := demo(t, fmt.Sprintf("shuffleServer: {hostPathMounts: {/disk: %q}}", filepath.Join(home, "disk")))
	hook := mustRender(t, rss, "").servers.Spec.Template.Spec.Containers[0].Lifecycle.PreStop.Exec.Command
	run := func() error {
		// The real pkill and pgrep would look at this machine's processes.
		cmd := exec.CommandContext(t.Context(), hook[0], hook[1], "pkill() { :; }; pgrep() { return 127; }\n"+hook[2])
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "RSS_HOME=" + home}
		return cmd.Run()
	}
	// This JVM ignores SIGTERM, and writes for as long as it lives.
	jvm := exec.CommandContext(t.Context(), "sh", "-c", `trap '' TERM; while :; do : >"$0"; done`, data)
	if err := errors.Join(os.MkdirAll(filepath.Dir(data), 0o700), os.WriteFile(data+"-old", nil, 0o600), jvm.Start()); err != nil {
		t.Fatal(err)
	}
	expect(t, "whether the hook fails with no way to find the JVM", run() != nil, true)
	_, err := os.Stat(data + "-old")
	expect(t, "the error of finding the data then", err, nil)

	if err := errors.Join(os.WriteFile(filepath.Join(home, "shuffle-server.pid"), fmt.Appendln(nil, jvm.Process.Pid), 0o600), run()); err != nil {
		t.Fatal(err)
	}
	left, _ := os.ReadDir(filepath.Dir(data))
	expect(t, "the JVM's end, and the files left", fmt.Sprint(jvm.Wait(), " ", len(left)), "signal: killed 0")
}

func TestTheNettyPortIsDeclaredWhereItIsUsed(t *testing.T) {
	for _, tc := range []struct{ spec, conf, want string }{
		{"{}", "", "[19997 19996 17000]"},
		{"{}", "RSS.Server.Netty.Port 17001 ", "[19997 19996 17001]"},
		{"{}", "rss.server.netty.port 0", "[19997 19996]"},
		{"shuffleServer: {hostNetwork: true}", "", "[19997 19996 17000]"},
		{"shuffleServer: {hostNetwork: true, rpcPort: 20001}", "", "[20001 19996]"},
		{"{}", "rss.rpc.server.type GRPC", "[19997 19996]"},
		{"shuffleServer: {ports: [{containerPort: 17000}]}", "", "[19997 19996 17000]"},
	} {
		var ports []int32
		for _, port := range mustRender(t, demo(t, tc.spec), tc.conf).servers.Spec.Template.Spec.Containers[0].Ports {
			ports = append(ports, port.ContainerPort)
		}
		expect(t, "the ports with "+tc.conf, fmt.Sprint(ports), tc.want)
	}
}

func TestCoordinatorsCheckTheFileEachSecondUnlessTheUserSaysOtherwise(t *testing.T) {
	for conf, want := range map[string]string{"": "1000", "rss.coordinator.exclude.nodes.CHECK.interval.ms=7": "7"} {
		copied, err := coordinator.GenerateConfig(demo(t, "{}"), &corev1.ConfigMap{Data: map[string]string{"coordinator.conf": conf}})
		values, parseErr := properties.Parse(copied.Data["coordinator.conf"])
		period, _ := properties.Lookup(values, "rss.coordinator.exclude.nodes.check.interval.ms")
		expect(t, "the error, the period and the number of keys", fmt.Sprint(errors.Join(err, parseErr), " ", period, " ", len(values)), "<nil> "+want+" 4")
	}
}
