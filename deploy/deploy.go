// Package deploy embeds the manifests, so that the sandbox works outside a checkout.
package deploy

import "embed"

// Files holds keelson.yaml, openshift.yaml, crds/ and examples/.
//
//go:embed keelson.yaml openshift.yaml crds examples
var Files embed.FS
