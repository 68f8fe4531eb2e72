package workload_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
)

func TestPathsStayTextInShellCommands(t *testing.T) {
	root := t.TempDir()
	mount := filepath.Join(root, `a b;touch x $(touch y) 'q'`)
	for _, dir := range []string{mount + "/rssdata/app", mount + "/keep", root + "/a/keep"} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	rss := shuffletest.Service(t, fmt.Sprintf("shuffleServer: {hostPathMounts: {/host/logs: %q}, logHostPath: /host/logs, securityContext: {runAsUser: %d, fsGroup: %d}}", mount, os.Getuid(), os.Getgid()))
	pod := server.GenerateSts(rss).Spec.Template.Spec
	scripts := []string{pod.Containers[0].Lifecycle.PreStop.Exec.Command[2]}
	for _, c := range pod.InitContainers {
		shuffletest.Expect(t, "privileged", c.SecurityContext.Privileged, nil)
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
	shuffletest.Expect(t, "what is left", left, []string{root + "/a/keep", mount + "/keep", mount + "/rssdata"})
	shuffletest.Expect(t, "scripts, entries at the top, entries of data, mode", fmt.Sprint(len(scripts), len(top), len(data), info.Mode().Perm()), "3 2 0 -rwxrwxrwx")
}

func TestTheHookKillsTheJVMBeforeItWipesTheDisks(t *testing.T) {
	home := t.TempDir()
	data := filepath.Join(home, "disk/rssdata/app")
	rss := shuffletest.Service(t, fmt.Sprintf("shuffleServer: {hostPathMounts: {/disk: %q}}", filepath.Join(home, "disk")))
	hook := shuffletest.Render(t, rss, "").Servers.Spec.Template.Spec.Containers[0].Lifecycle.PreStop.Exec.Command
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
	shuffletest.Expect(t, "whether the hook fails with no way to find the JVM", run() != nil, true)
	_, err := os.Stat(data + "-old")
	shuffletest.Expect(t, "the error of finding the data then", err, nil)

	if err := errors.Join(os.WriteFile(filepath.Join(home, "shuffle-server.pid"), fmt.Appendln(nil, jvm.Process.Pid), 0o600), run()); err != nil {
		t.Fatal(err)
	}
	left, _ := os.ReadDir(filepath.Dir(data))
	shuffletest.Expect(t, "the JVM's end, and the files left", fmt.Sprint(jvm.Wait(), " ", len(left)), "signal: killed 0")
}
