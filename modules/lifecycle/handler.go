package lifecycle

import (
	"maps"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
)

// AgentHandler says what an agent's failure should cost a node. It only advises:
// the controller decides when, applies the brakes and does the writing.
type AgentHandler interface {
	// GetCNRTaintInfo returns the taints to place, or false for none.
	GetCNRTaintInfo(node *corev1.Node) (CNRTaintItem, bool)
	// GetEvictionInfo picks from the node's evictable pods, or returns false for none.
	GetEvictionInfo(node *corev1.Node, pods []*corev1.Pod) (EvictItem, bool)
}

// CNRTaintItem holds taints for a node's CustomNodeResource, and for the Node itself.
type CNRTaintItem struct {
	Taints     []katalyst.Taint
	NodeTaints []corev1.Taint
}

// EvictItem holds pods to evict.
type EvictItem struct{ Pods []*corev1.Pod }

// InitFunc builds the handler of one agent. It names a bad setting with a *field.Error.
type InitFunc func(settings.Agent) (AgentHandler, error)

// Handlers is the table of handlers by name. Fill it before the manager starts.
type Handlers struct{ funcs map[string]InitFunc }

// NewHandlers returns a table with the built-in handlers.
func NewHandlers() *Handlers {
	h := &Handlers{funcs: map[string]InitFunc{}}
	h.RegisterAgentHandlerFunc(AgentHandlerGeneric, NewGenericAgentHandler)
	h.RegisterAgentHandlerFunc(AgentHandlerNode, newNodeAgentHandler)
	return h
}

// RegisterAgentHandlerFunc adds a handler, replacing any of the same name.
func (h *Handlers) RegisterAgentHandlerFunc(name string, init InitFunc) { h.funcs[name] = init }

// GetRegisterAgentHandlerFuncs returns a copy of the table.
func (h *Handlers) GetRegisterAgentHandlerFuncs() map[string]InitFunc { return maps.Clone(h.funcs) }
