package handler

import (
	"slices"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/nodes"
)

// AgentHandlerGeneric names GenericAgentHandler in the configuration.
const AgentHandlerGeneric = "generic"

// GenericAgentHandler taints the CustomNodeResource and evicts reclaimed_cores pods. They run on
// spare capacity, and only a live Katalyst agent knows how much of it there is.
type GenericAgentHandler struct{}

// NewGenericAgentHandler is the handler's InitFunc.
func NewGenericAgentHandler(cfg settings.Agent) (AgentHandler, error) {
	if cfg.EvictSelector != "" {
		return nil, field.Forbidden(field.NewPath("evictSelector"),
			"handler generic evicts reclaimed_cores pods; use handler node to select others")
	}
	if len(cfg.EvictRequesting) > 0 {
		return nil, field.Forbidden(field.NewPath("evictRequesting"),
			"handler generic evicts reclaimed_cores pods; use handler node to select others")
	}
	if cfg.DrainShuffle != nil {
		return nil, field.Forbidden(field.NewPath("drainShuffle"), "handler generic never drains shuffle servers")
	}
	return GenericAgentHandler{}, nil
}

// GetCNRTaintInfo implements AgentHandler.
func (GenericAgentHandler) GetCNRTaintInfo(*corev1.Node) (CNRTaintItem, bool) {
	return CNRTaintItem{Taints: []katalyst.Taint{{
		Taint:    corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule},
		QoSLevel: consts.QoSLevelReclaimedCores,
	}}}, true
}

// GetEvictionInfo implements AgentHandler.
func (GenericAgentHandler) GetEvictionInfo(_ *corev1.Node, pods []*corev1.Pod) (EvictItem, bool) {
	reclaimed := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return nodes.QoSLevel(pod) != consts.QoSLevelReclaimedCores
	})
	return EvictItem{Pods: reclaimed}, len(reclaimed) > 0
}
