package main

import (
	"archive/tar"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// writeArchive makes an archive whose binary for each platform holds that platform's name.
func writeArchive(t *testing.T, modified time.Time) (path string) {
	platforms := []string{"linux/amd64", "linux/arm64"}
	binaries := t.TempDir()
	for _, platform := range platforms {
		binary := filepath.Join(binaries, platform, "keelson")
		must(0, os.MkdirAll(filepath.Dir(binary), 0o700))
		must(0, os.WriteFile(binary, []byte(platform), 0o700))
		must(0, os.Chtimes(binary, modified, modified))
	}
	path = filepath.Join(t.TempDir(), "image.tar")
	must(0, write(path, "keelson:dev", binaries, platforms))
	return path
}

func TestTheSameBinariesGiveTheSameArchive(t *testing.T) {
	first := must(os.ReadFile(writeArchive(t, time.Unix(1e9, 0))))
	second := must(os.ReadFile(writeArchive(t, time.Unix(2e9, 0))))
	if string(first) != string(second) {
		t.Error("the archives differ")
	}
}

func TestEachPlatformsImageIsWhatTheDockerfileDescribes(t *testing.T) {
	dir := t.TempDir()
	must(exec.CommandContext(t.Context(), "tar", "-xf", writeArchive(t, time.Now()), "-C", dir).Output())
	top := must(layout.ImageIndexFromPath(dir))
	must(0, validate.Index(top))
	index := must(top.ImageIndex(must(top.IndexManifest()).Manifests[0].Digest))
	entries := must(index.IndexManifest()).Manifests
	if len(entries) != 2 {
		t.Fatalf("the archive has %d images, want 2", len(entries))
	}
	dockerfile := string(must(os.ReadFile("../../Dockerfile")))
	for _, entry := range entries {
		image := must(index.Image(entry.Digest))
		config := must(image.ConfigFile()).Config
		lines := fmt.Sprintf("USER %s\nENTRYPOINT %s\n", config.User, must(json.Marshal(config.Entrypoint)))
		if !strings.HasSuffix(dockerfile, lines) {
			t.Errorf("the Dockerfile does not end with:\n%s", lines)
		}
		files := tar.NewReader(mutate.Extract(image))
		header := must(files.Next())
		got := fmt.Sprintf("%s %o %s", header.Name, header.Mode, must(io.ReadAll(files)))
		if want := "keelson 755 " + entry.Platform.String(); got != want {
			t.Errorf("the image's file is %q, want %q", got, want)
		}
	}
}
