package install_test

import (
	"errors"
	"testing"

	kind "sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
	"sigs.k8s.io/yaml"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

func TestKindsOwnTypesReadOurCluster(t *testing.T) {
	var cluster kind.Cluster
	Must(t, yaml.UnmarshalStrict([]byte(ReadFile(t, "../kind/cluster.yaml")), &cluster))
	Must(t, errors.Join(Want("the version", cluster.APIVersion, "kind.x-k8s.io/v1alpha4"), Want("the last node", cluster.Nodes[len(cluster.Nodes)-1].Role, kind.WorkerRole)))
}
