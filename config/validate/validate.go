// Package validate has the checks that the sections of the configuration file have in common.
package validate

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Errors collects the errors of many checks.
type Errors struct{ list field.ErrorList }

// List returns the errors so far.
func (e *Errors) List() field.ErrorList { return e.list }

// Add adds errors that were found elsewhere.
func (e *Errors) Add(errs ...*field.Error) { e.list = append(e.list, errs...) }

// Require reports the value as invalid unless ok is true.
func Require[T any](e *Errors, ok bool, path *field.Path, value T, cause string) {
	if !ok {
		e.Add(field.Invalid(path, value, cause))
	}
}

// OneOf requires one of the allowed values.
func (e *Errors) OneOf(path *field.Path, value string, allowed ...string) {
	if !slices.Contains(allowed, value) {
		e.Add(field.NotSupported(path, value, allowed))
	}
}

// Name requires a name that passes a check such as validation.IsDNS1123Label.
func (e *Errors) Name(path *field.Path, value string, check func(string) []string) {
	if value == "" {
		e.Add(field.Required(path, ""))
		return
	}
	causes := check(value)
	Require(e, len(causes) == 0, path, value, strings.Join(causes, "; "))
}

// Selector requires a label selector, which may be empty.
func (e *Errors) Selector(path *field.Path, value string) {
	if _, err := labels.Parse(value); err != nil {
		e.Add(field.Invalid(path, value, "must be a label selector: "+err.Error()))
	}
}

// AtLeast requires a duration that is no shorter than least.
func (e *Errors) AtLeast(path *field.Path, value metav1.Duration, least time.Duration) {
	Require(e, value.Duration >= least, path, value.Duration.String(), "must be at least "+least.String())
}
