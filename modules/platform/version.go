package platform

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"strings"

	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
)

// The versions of Kubernetes that the embedded scheduler's feature gates cover.
const (
	OldestKubernetes = "1.34"
	NewestKubernetes = "1.37"
)

// version is set by the linker in release builds.
var version string

// Version names this build.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

// ServerVersion is the version that the API server behaves as.
func ServerVersion(server discovery.ServerVersionInterface) (*utilversion.Version, error) {
	info, err := server.ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("ask the API server's version: %w", err)
	}
	// Some distributions write the minor version as "34+".
	return utilversion.ParseMajorMinor(cmp.Or(info.EmulationMajor, info.Major) + "." + strings.TrimSuffix(cmp.Or(info.EmulationMinor, info.Minor), "+"))
}
