package handler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/nodes"
)

const (
	// AgentHandlerNode names the handler for clusters without Katalyst.
	AgentHandlerNode = "node"
	// TaintKey is the key of that handler's taint.
	TaintKey = nodes.AgentTaintKey
)

// nodeAgentHandler taints the Node, and evicts only the pods that the user selects.
type nodeAgentHandler struct {
	taint           corev1.Taint
	evictSelector   labels.Selector
	evictRequesting []corev1.ResourceName
}

func newNodeAgentHandler(cfg settings.Agent) (AgentHandler, error) {
	selector, err := labels.Parse(cfg.EvictSelector)
	if err != nil {
		return nil, err
	}
	if selector.Empty() {
		selector = labels.Nothing()
		if cfg.EvictAfter != nil && len(cfg.EvictRequesting) == 0 {
			return nil, field.Required(field.NewPath("evictSelector"), "handler node evicts only the pods that you select, here or in evictRequesting")
		}
	}
	taint := corev1.Taint{Key: TaintKey, Effect: corev1.TaintEffectNoSchedule}
	if !ptr.Deref(cfg.DrainShuffle, true) {
		taint.Value = nodes.NoDrain
	}
	return nodeAgentHandler{taint: taint, evictSelector: selector, evictRequesting: cfg.EvictRequesting}, nil
}

func (h nodeAgentHandler) GetCNRTaintInfo(*corev1.Node) (CNRTaintItem, bool) {
	return CNRTaintItem{NodeTaints: []corev1.Taint{h.taint}}, true
}

func (h nodeAgentHandler) GetEvictionInfo(_ *corev1.Node, pods []*corev1.Pod) (EvictItem, bool) {
	selected := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return !h.evictSelector.Matches(labels.Set(pod.Labels)) && !h.requestsAny(pod)
	})
	return EvictItem{Pods: selected}, len(selected) > 0
}

func (h nodeAgentHandler) requestsAny(pod *corev1.Pod) bool {
	return slices.ContainsFunc(h.evictRequesting, func(name corev1.ResourceName) bool {
		request := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{ExcludeOverhead: true})[name]
		return !request.IsZero()
	})
}
