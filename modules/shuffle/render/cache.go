package render

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

// Cache keeps what was last rendered for one service, so that its properties files are parsed once for each change.
type Cache struct {
	inputs    inputs
	workloads *Workloads
	err       error
}

// inputs differs whenever the spec or the ConfigMap does. Nothing else of a service is rendered that can change.
type inputs struct {
	service, config types.UID
	generation      int64
	configVersion   string
}

// Service is the function of that name, for objects that were read from the API server. The caller may change the result.
func (c *Cache) Service(rss *v1alpha1.RemoteShuffleService, userConfig *corev1.ConfigMap) (*Workloads, error) {
	now := inputs{service: rss.UID, config: userConfig.UID, generation: rss.Generation, configVersion: userConfig.ResourceVersion}
	if now != c.inputs {
		c.workloads, c.err = Service(rss, userConfig)
		c.inputs = now
	}
	if c.err != nil {
		return nil, c.err
	}
	return c.workloads.deepCopy(), nil
}

func (w *Workloads) deepCopy() *Workloads {
	copied := &Workloads{
		CoordinatorConfig: w.CoordinatorConfig.DeepCopy(),
		ServerConfig:      w.ServerConfig.DeepCopy(),
		Servers:           w.Servers.DeepCopy(),
		ServerTemplates:   w.ServerTemplates.deepCopy(),
	}
	for i, deployment := range w.Coordinators {
		copied.Coordinators = append(copied.Coordinators, deployment.DeepCopy())
		copied.CoordinatorTemplates = append(copied.CoordinatorTemplates, w.CoordinatorTemplates[i].deepCopy())
	}
	return copied
}

func (t Templates) deepCopy() Templates {
	return Templates{Requested: *t.Requested.DeepCopy(), Improved: *t.Improved.DeepCopy()}
}
