package handler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
)

const (
	// AgentHandlerNode names the handler for clusters without Katalyst.
	AgentHandlerNode = "node"
	// TaintKey is the key of that handler's taint.
	TaintKey = "keelson.io/agent-unhealthy"
)

// nodeAgentHandler taints the Node, and evicts only the pods that the user selects.
type nodeAgentHandler struct{ evictSelector labels.Selector }

func newNodeAgentHandler(cfg settings.Agent) (AgentHandler, error) {
	selector, err := labels.Parse(cfg.EvictSelector)
	if err != nil {
		return nil, err
	}
	if selector.Empty() && cfg.EvictAfter != nil {
		return nil, field.Required(field.NewPath("evictSelector"), "handler node evicts only the pods that you select")
	}
	return nodeAgentHandler{evictSelector: selector}, nil
}

func (nodeAgentHandler) GetCNRTaintInfo(*corev1.Node) (CNRTaintItem, bool) {
	return CNRTaintItem{NodeTaints: []corev1.Taint{{Key: TaintKey, Effect: corev1.TaintEffectNoSchedule}}}, true
}

func (h nodeAgentHandler) GetEvictionInfo(_ *corev1.Node, pods []*corev1.Pod) (EvictItem, bool) {
	selected := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return !h.evictSelector.Matches(labels.Set(pod.Labels))
	})
	return EvictItem{Pods: selected}, len(selected) > 0
}
