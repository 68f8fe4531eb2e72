// Package self says what this keelson is called, where it is installed and which version it is.
package self

import "runtime/debug"

// Name is the name of keelson's Lease, Deployment and ConfigMap.
const Name = "keelson"

// Namespace is the namespace that keelson is installed in.
type Namespace string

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
