// Package lenient decodes custom resources that our Go types cannot hold.
//
// A CRD's schema accepts more than the Go types do, such as the quantity "1e0.5" or a port that overflows 32 bits. With the usual
// decoder, one such object fails every list and watch of its kind. Here it loses only its bad fields, and Fault says which.
package lenient

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// faultAnnotation exists only in memory. It is not a valid key, so nobody can store it
// on an object, and the API server refuses an update that would write back an incomplete one.
const faultAnnotation = "keelson cannot decode"

// maxNamedFields bounds the length of a fault.
const maxNamedFields = 3

// Fault returns the fields that were left out of an object, or nil if it is whole.
func Fault(obj metav1.Object) error {
	fault, found := obj.GetAnnotations()[faultAnnotation]
	if !found {
		return nil
	}
	return errors.New(fault)
}

// IsCustom is true for a kind that the API server does not itself decode into the Go type that we use.
func IsCustom(gvk schema.GroupVersionKind) bool {
	return !clientgoscheme.Scheme.Recognizes(gvk) && gvk.Group != "apiextensions.k8s.io"
}

// Decode replaces into with the object in data, and returns the fields that it had to leave out.
// The error is for data that is no JSON object at all.
func Decode(data []byte, into client.Object) (field.ErrorList, error) {
	if decodeWhole(data, into) == nil {
		return nil, nil
	}
	p := &pruner{goType: reflect.TypeOf(into).Elem()}
	rest := p.prune(nil, data, func(value []byte) []byte { return value })
	if rest == nil {
		return nil, fmt.Errorf("not an object: %s", p.removed[0].Detail)
	}
	if err := decodeWhole(rest, into); err != nil {
		return nil, err
	}
	annotations := into.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[faultAnnotation] = p.removed[:min(len(p.removed), maxNamedFields)].ToAggregate().Error()
	into.SetAnnotations(annotations)
	return p.removed, nil
}

// decodeAny is Decode for an object or a list of them.
func decodeAny(data []byte, into runtime.Object) error {
	if list, isList := into.(client.ObjectList); isList {
		return decodeList(data, list)
	}
	obj, isObject := into.(client.Object)
	if !isObject {
		return decodeWhole(data, into)
	}
	_, err := Decode(data, obj)
	return err
}

func decodeList(data []byte, into client.ObjectList) error {
	if decodeWhole(data, into) == nil {
		return nil
	}
	var raw struct {
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	if err := utiljson.Unmarshal(data, &raw); err != nil {
		return err
	}
	itemsPointer, err := meta.GetItemsPtr(into)
	if err != nil {
		return err
	}
	items := reflect.ValueOf(itemsPointer).Elem()
	items.Set(reflect.MakeSlice(items.Type(), len(raw.Items), len(raw.Items)))
	for i, item := range raw.Items {
		if _, err := Decode(item, items.Index(i).Addr().Interface().(client.Object)); err != nil {
			return err
		}
	}
	into.SetResourceVersion(raw.Metadata.ResourceVersion)
	into.SetContinue(raw.Metadata.Continue)
	into.SetRemainingItemCount(raw.Metadata.RemainingItemCount)
	return nil
}
