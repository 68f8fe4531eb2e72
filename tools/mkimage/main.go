// Command mkimage writes keelson's image, the same as the Dockerfile's, as an OCI archive. "make image" runs it.
package main

import (
	"flag"
	"log"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/keelson-io/keelson/tools/ociarchive"
)

func main() {
	name := flag.String("name", "", "the image's name and tag")
	binaries := flag.String("binaries", "", "the directory that holds OS/ARCH/keelson for each platform that is an argument")
	output := flag.String("output", "", "the archive to write")
	flag.Parse()
	if err := write(*output, *name, *binaries, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func write(output, name, binaries string, platforms []string) error {
	var images []ociarchive.Image
	for _, text := range platforms {
		platform, err := v1.ParsePlatform(text)
		if err != nil {
			return err
		}
		images = append(images, ociarchive.Image{
			Platform: *platform,
			Config:   v1.Config{User: "65532:65532", Entrypoint: []string{"/keelson"}},
			Dir:      filepath.Join(binaries, text),
		})
	}
	return ociarchive.Write(output, name, images...)
}
