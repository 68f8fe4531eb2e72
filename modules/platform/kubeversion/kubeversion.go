// Package kubeversion knows which versions of Kubernetes keelson supports.
package kubeversion

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
)

// The versions of Kubernetes that the embedded scheduler's feature gates cover.
const (
	Oldest = "1.34"
	Newest = "1.37"
)

// OfServer returns the version that the API server behaves as.
func OfServer(server discovery.ServerVersionInterface) (*version.Version, error) {
	info, err := server.ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("ask the API server's version: %w", err)
	}
	major := cmp.Or(info.EmulationMajor, info.Major)
	// Some distributions write the minor version as "34+".
	minor := strings.TrimSuffix(cmp.Or(info.EmulationMinor, info.Minor), "+")
	return version.ParseMajorMinor(major + "." + minor)
}
