package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Overlay decodes a JSON or YAML fragment over the values already in target.
func Overlay[T any](target *T, data []byte, path *field.Path) field.ErrorList {
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
	}
	if len(document.Content) == 0 {
		return nil
	}
	return decodeInto(target, document.Content[0], path)
}

// decodeInto walks the document beside the type, because the libraries stop at
// the first value of a wrong type and do not say where it is.
func decodeInto[T any](target *T, node *yaml.Node, path *field.Path) field.ErrorList {
	// The library's own pass refuses runaway and circular aliases. Its type
	// errors are found again below, with their paths.
	var typeErr *yaml.TypeError
	if _, err := plain(node); err != nil && !errors.As(err, &typeErr) {
		return field.ErrorList{field.Invalid(orTop(path), field.OmitValueType{}, err.Error())}
	}
	return decode(reflect.ValueOf(target).Elem(), node, path)
}

func decode(target reflect.Value, node *yaml.Node, path *field.Path) field.ErrorList {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	_, decodesItself := target.Addr().Interface().(json.Unmarshaler)
	switch {
	case isNull(node):
		return nil
	case target.Kind() == reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return decode(target.Elem(), node, path)
	case decodesItself:
		return decodeLeaf(target, node, path)
	case target.Kind() == reflect.Struct:
		return decodeStruct(target, node, path)
	case target.Kind() == reflect.Slice:
		return decodeList(target, node, path)
	default:
		return decodeLeaf(target, node, path)
	}
}

func decodeStruct(target reflect.Value, node *yaml.Node, path *field.Path) (errs field.ErrorList) {
	if node.Kind != yaml.MappingNode {
		return mismatch(path, node, "keys and values")
	}
	var entries map[string]yaml.Node
	if err := node.Decode(&entries); err != nil {
		cause := strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: unmarshal errors:")), " ")
		return field.ErrorList{field.Invalid(orTop(path), field.OmitValueType{}, cause)}
	}
	fields := map[string]reflect.Value{}
	for _, f := range reflect.VisibleFields(target.Type()) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields[name] = target.FieldByIndex(f.Index)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		entry := entries[key]
		if value, known := fields[key]; known {
			errs = append(errs, decode(value, &entry, path.Child(key))...)
			continue
		}
		known := strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
		errs = append(errs, field.Forbidden(path.Child(key), "unknown field; known here: "+known))
	}
	return errs
}

func decodeList(target reflect.Value, node *yaml.Node, path *field.Path) (errs field.ErrorList) {
	if node.Kind != yaml.SequenceNode {
		return mismatch(path, node, "a list")
	}
	target.Set(reflect.MakeSlice(target.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		if element, ok := target.Index(i).Addr().Interface().(defaulter); ok {
			element.setDefaults()
		}
		errs = append(errs, decode(target.Index(i), item, path.Index(i))...)
	}
	return errs
}

func decodeLeaf(target reflect.Value, node *yaml.Node, path *field.Path) field.ErrorList {
	pointer := target.Addr().Interface()
	want, err := "a valid value", error(nil)
	switch kind := target.Kind(); {
	case kind == reflect.String:
		want, err = "text", node.Decode(pointer)
	case kind == reflect.Bool:
		want, err = "true or false", node.Decode(pointer)
	case target.CanInt():
		want, err = "a whole number", viaJSON(node, pointer)
	case target.CanFloat():
		want, err = "a number", viaJSON(node, pointer)
	case target.Type() == reflect.TypeFor[metav1.Duration]():
		want, err = "a duration such as 30s or 10m", viaJSON(node, pointer)
	case target.Type() == reflect.TypeFor[intstr.IntOrString]():
		want, err = "a whole number, or a percentage such as 20%", viaJSON(node, pointer)
	default:
		if err = viaJSON(node, pointer); err != nil {
			want += fmt.Sprintf(" (%v)", err)
		}
	}
	if err != nil {
		return mismatch(path, node, want)
	}
	return nil
}

func viaJSON(node *yaml.Node, pointer any) error {
	value, err := plain(node)
	if err != nil {
		return err
	}
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, pointer)
}

func plain(node *yaml.Node) (value any, err error) {
	err = node.Decode(&value)
	return value, err
}

func mismatch(path *field.Path, node *yaml.Node, want string) field.ErrorList {
	if node.Kind == yaml.ScalarNode {
		return field.ErrorList{field.TypeInvalid(orTop(path), node.Value, "must be "+want)}
	}
	return field.ErrorList{field.TypeInvalid(orTop(path), field.OmitValueType{}, "must be "+want)}
}

func orTop(path *field.Path) *field.Path {
	if path == nil {
		return field.NewPath("(top level)")
	}
	return path
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
