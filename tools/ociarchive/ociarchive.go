// Package ociarchive writes container images with no container engine. The same input always gives the same bytes.
package ociarchive

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	imagespec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Image is one platform's image, of one layer.
type Image struct {
	Platform v1.Platform
	Config   v1.Config
	// Dir holds the image's files. They all become root's, and readable by everyone.
	Dir string
}

// Write saves the images at path as an OCI archive, under one name such as "keelson:dev".
func Write(path, name string, images ...Image) error {
	var platforms v1.ImageIndex = empty.Index
	for _, image := range images {
		built, err := image.build()
		if err != nil {
			return err
		}
		platforms = mutate.AppendManifests(platforms, mutate.IndexAddendum{
			Add:        built,
			Descriptor: v1.Descriptor{Platform: &image.Platform},
		})
	}
	dir, err := os.MkdirTemp("", "ociarchive")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	named := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{
		Add:        platforms,
		Descriptor: v1.Descriptor{Annotations: map[string]string{imagespec.AnnotationRefName: name}},
	})
	if _, err := layout.Write(dir, named); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(writeTar(file, dir), file.Close())
}

func (image Image) build() (v1.Image, error) {
	var files bytes.Buffer
	if err := writeTar(&files, image.Dir); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           image.Platform.OS,
		Architecture: image.Platform.Architecture,
		Config:       image.Config,
		RootFS:       v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// writeTar leaves out owners, times and the umask, which tar.Writer.AddFS would take from this machine.
func writeTar(out io.Writer, dir string) error {
	archive := tar.NewWriter(out)
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		header := &tar.Header{Name: name, Mode: 0o755}
		var content []byte
		switch entry.Type() {
		case fs.ModeDir:
			header.Typeflag = tar.TypeDir
		case fs.ModeSymlink:
			header.Typeflag = tar.TypeSymlink
			header.Linkname, err = os.Readlink(filepath.Join(dir, name))
		default:
			content, err = os.ReadFile(filepath.Join(dir, name))
			header.Size = int64(len(content))
		}
		if err != nil {
			return err
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err = archive.Write(content)
		return err
	})
	return errors.Join(err, archive.Close())
}
