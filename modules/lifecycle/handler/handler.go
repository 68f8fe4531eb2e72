// Package handler says what the failure of an agent should cost a node: which taints, and which pods.
// The exported names are those of Katalyst's agent health controller.
package handler

import (
	"errors"
	"maps"
	"slices"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
)

// AgentHandler says what an agent's failure should cost a node. It only advises:
// the controller decides when, applies the safety limits and does the writing.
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

// Validate refuses a handler that does not exist, and settings that the handler cannot use. path is the agent's.
func (h *Handlers) Validate(agent settings.Agent, path *field.Path) field.ErrorList {
	newHandler, known := h.funcs[agent.Handler]
	if !known {
		return field.ErrorList{field.NotSupported(path.Child("handler"), agent.Handler, slices.Sorted(maps.Keys(h.funcs)))}
	}
	_, err := newHandler(agent)
	// Any other error is about a selector, which package settings has reported already.
	invalid, namesField := errors.AsType[*field.Error](err)
	if !namesField {
		return nil
	}
	invalid.Field = path.Child(invalid.Field).String()
	return field.ErrorList{invalid}
}
