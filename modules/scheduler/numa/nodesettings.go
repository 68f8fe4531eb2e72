package numa

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-io/keelson/modules/scheduler/numa/report"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// nodeSettings picks the settings that apply to a node, by its labels.
type nodeSettings struct {
	numa          settings.NUMA
	unconstrained labels.Selector
	// kubelets has the selector of each of numa.Kubelets.
	kubelets []labels.Selector
}

func newNodeSettings(numa settings.NUMA) (*nodeSettings, error) {
	s := &nodeSettings{numa: numa, unconstrained: labels.Nothing()}
	if numa.UnconstrainedNodes != "" {
		selector, err := labels.Parse(numa.UnconstrainedNodes)
		if err != nil {
			return nil, fmt.Errorf("unconstrainedNodes: %w", err)
		}
		s.unconstrained = selector
	}
	for i, kubelet := range numa.Kubelets {
		selector, err := labels.Parse(kubelet.NodeSelector)
		if err != nil {
			return nil, fmt.Errorf("kubelets[%d].nodeSelector: %w", i, err)
		}
		s.kubelets = append(s.kubelets, selector)
	}
	return s, nil
}

// kubeletOf is the first of numa.Kubelets that selects the node.
func (s *nodeSettings) kubeletOf(nodeLabels labels.Set) settings.Kubelet {
	for i, selector := range s.kubelets {
		if selector.Matches(nodeLabels) {
			return s.numa.Kubelets[i]
		}
	}
	return settings.Kubelet{}
}

func (s *nodeSettings) forNode(nodeLabels labels.Set) report.Settings {
	kubelet := s.kubeletOf(nodeLabels)
	result := report.Settings{
		Dynamic:          s.numa.ResourcePluginPolicy == settings.PolicyDynamic,
		AlignedResources: s.numa.AlignedResources,
		ZonedDevices:     s.numa.ZonedDevices,
		CPUManagerOff:    kubelet.CPUManagerPolicy == "none",
		CPUManagerOn:     kubelet.CPUManagerPolicy == "static",
		MemoryManagerOff: kubelet.MemoryManagerPolicy == "None",
		PreferClosest:    kubelet.PreferClosestNUMANodes,
		PacksCores:       kubelet.ThreadsPerCore <= 2 && !kubelet.PreferAlignCPUsByUncoreCache,
	}
	if kubelet.FullPCPUsOnly {
		result.FullCoreThreads = kubelet.ThreadsPerCore
	}
	return result
}
