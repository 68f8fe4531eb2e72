// Package actionlog writes one log line for each change that a module makes to someone's objects.
package actionlog

import (
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// Log is one module's action log. The zero value discards what it is given.
type Log struct {
	log    logr.Logger
	scheme *runtime.Scheme
}

// New returns a Log that names kinds by the scheme.
func New(log logr.Logger, scheme *runtime.Scheme) Log { return Log{log: log, scheme: scheme} }

// V returns a Log for routine changes, which are shown from the given verbosity.
func (l Log) V(verbosity int) Log { return New(l.log.V(verbosity), l.scheme) }

// Record logs a change that has been made. The action is a verb such as "Evict", and the reason is for people.
// Details are pairs of key and value, as for logr.
func (l Log) Record(obj client.Object, action, reason string, details ...any) {
	if !l.log.Enabled() {
		return
	}
	// An object of an unknown kind is still worth its line.
	gvk, _ := apiutil.GVKForObject(obj, l.scheme)
	line := []any{"action", action, "kind", gvk.Kind, "object", klog.KObj(obj).String(), "reason", reason}
	l.log.Info("Changed", append(line, details...)...)
}
