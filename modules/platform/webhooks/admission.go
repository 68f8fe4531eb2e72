package webhooks

import (
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/modules/platform/lenient"
)

// Invalid refuses a request as the API server's own validation does, field by field.
func Invalid(req admission.Request, errs field.ErrorList) admission.Response {
	status := apierrors.NewInvalid(schema.GroupKind{Group: req.Kind.Group, Kind: req.Kind.Kind}, req.Name, errs).Status()
	return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &status}}
}

// Decoded is the objects of an admission request, each without the fields that could not be decoded.
type Decoded[T client.Object] struct {
	Object T
	// Old is nil unless the request is an update.
	Old T
	// NewFaults are the fields of Object that could not be decoded, less those that were already stored with the same
	// value. A webhook refuses these, and so lets through an edit that mends an object or leaves it no worse.
	NewFaults field.ErrorList
}

// Decode decodes the objects of a request to create or update a custom resource.
func Decode[S any, T interface {
	*S
	client.Object
}](req admission.Request) (Decoded[T], error) {
	decoded := Decoded[T]{Object: new(S)}
	var err error
	decoded.NewFaults, err = lenient.Decode(req.Object.Raw, decoded.Object)
	if err != nil || req.Operation != admissionv1.Update {
		return decoded, err
	}
	decoded.Old = new(S)
	stored, err := lenient.Decode(req.OldObject.Raw, decoded.Old)
	decoded.NewFaults = NewErrors(decoded.NewFaults, stored)
	return decoded, err
}

// NewErrors returns the errors of an updated object that the stored object does not have too.
func NewErrors(updated, stored field.ErrorList) field.ErrorList {
	known := sets.New[string]()
	for _, err := range stored {
		known.Insert(err.Error())
	}
	return slices.DeleteFunc(updated, func(err *field.Error) bool { return known.Has(err.Error()) })
}
