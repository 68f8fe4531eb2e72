package validation

import (
	"fmt"
	"path"

	"k8s.io/apimachinery/pkg/util/sets"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

func (v *validator) coordinator(at *field.Path, c *v1alpha1.CoordinatorConfig) {
	count := c.WantedCount()
	v.check(at.Child("count"), count, utilvalidation.IsInRange(count, 1, v1alpha1.MaxCoordinators))

	file := c.ExcludeNodesFilePath
	inOwnDirectory := path.IsAbs(file) && path.Clean(file) == file && path.Dir(file) != "/"
	if !inOwnDirectory || len(utilvalidation.IsConfigMapKey(path.Base(file))) > 0 {
		v.invalid(at.Child("excludeNodesFilePath"), file,
			"must be the absolute path of a file in a directory of its own, such as /config/exclude_nodes")
	}
	if path.Dir(file) == path.Clean(c.ConfigDir) {
		v.invalid(at.Child("excludeNodesFilePath"), file, "must not be in configDir, where the ConfigMap is mounted")
	}

	if len(c.RPCNodePort) > 0 || len(c.HTTPNodePort) > 0 {
		used := sets.New[int32]()
		v.nodePorts(at.Child("rpcNodePort"), c.RPCNodePort, count, used)
		v.nodePorts(at.Child("httpNodePort"), c.HTTPNodePort, count, used)
	}
}

// nodePorts adds the ports to used.
func (v *validator) nodePorts(at *field.Path, ports []int32, coordinators int, used sets.Set[int32]) {
	if len(ports) != coordinators {
		v.invalid(at, ports, fmt.Sprintf("must have one port for each of the %d coordinators", coordinators))
	}
	for i, port := range ports {
		v.port(at.Index(i), port)
		if used.Has(port) {
			v.invalid(at.Index(i), port, "is used twice")
		}
		used.Insert(port)
	}
}
