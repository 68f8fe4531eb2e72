//go:build node

package node_test

import (
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/tools/ociarchive"
)

// busybox is also the image of every pod's sandbox, and has a stand-in for Ray.
const busybox = "docker.io/library/busybox:1.37"

func busyboxImage(t *testing.T) string {
	binary := parts + "/root/usr/bin/busybox"
	dir := t.TempDir()
	install(t, dir, "bin/busybox", binary)
	install(t, dir, "bin/agent", parts+"/agent")
	install(t, dir, "bin/bash", "testdata/bash")
	install(t, dir, "bin/ray", "testdata/ray")
	for _, applet := range []string{"sh", "sleep", "true", "grep", "nc", "httpd", "wget", "date"} {
		Must(t, os.Symlink("busybox", filepath.Join(dir, "bin", applet)))
	}
	return writeImage(t, busybox, dir, v1.Config{Cmd: []string{"sleep", "infinity"}, Env: []string{"PATH=/bin"}})
}

func networkPoliciesImage(t *testing.T) string {
	dir := t.TempDir()
	install(t, dir, "network-policies", parts+"/network-policies")
	return writeImage(t, "docker.io/library/network-policies:test", dir, v1.Config{})
}

func install(t *testing.T, dir, name, from string) {
	path := filepath.Join(dir, name)
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(ReadFile(t, from)), 0o755))
}

func writeImage(t *testing.T, name, dir string, config v1.Config) string {
	path := filepath.Join(t.TempDir(), filepath.Base(name)+".tar")
	image := ociarchive.Image{Platform: v1.Platform{OS: "linux", Architecture: "amd64"}, Config: config, Dir: dir}
	Must(t, ociarchive.Write(path, name, image))
	return path
}
