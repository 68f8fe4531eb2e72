// Package overlay decodes YAML or JSON over values that are already set. It refuses unknown keys, and
// reports every error with its path. The libraries stop at the first wrong type and do not say where it is.
package overlay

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

// Defaulter is a list element, or an optional section, that has defaults of its own.
type Defaulter interface{ SetDefaults() }

// Mapping is a value whose keys are not those of a struct.
type Mapping interface {
	// Fields returns an addressable value for each key.
	Fields() map[string]reflect.Value
}

// Decode decodes a JSON or YAML fragment over the values already in target.
func Decode[T any](target *T, data []byte, path *field.Path) field.ErrorList {
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
	}
	if len(document.Content) == 0 {
		return nil
	}
	return DecodeNode(target, document.Content[0], path)
}

// DecodeNode is Decode for a document that has been parsed.
func DecodeNode[T any](target *T, node *yaml.Node, path *field.Path) field.ErrorList {
	// The library's own pass refuses runaway and circular aliases. Its type
	// errors are found again below, with their paths.
	var typeErr *yaml.TypeError
	if _, err := plain(node); err != nil && !errors.As(err, &typeErr) {
		return field.ErrorList{field.Invalid(orTop(path), field.OmitValueType{}, err.Error())}
	}
	return decode(reflect.ValueOf(target).Elem(), node, path)
}

// FieldsOf returns the fields of a struct by their JSON names.
func FieldsOf(target reflect.Value) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for _, f := range reflect.VisibleFields(target.Type()) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name != "" {
			fields[name] = target.FieldByIndex(f.Index)
		}
	}
	return fields
}

func decode(target reflect.Value, node *yaml.Node, path *field.Path) field.ErrorList {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	_, decodesItself := target.Addr().Interface().(json.Unmarshaler)
	mapping, isMapping := target.Addr().Interface().(Mapping)
	switch {
	case IsNull(node):
		return nil
	case isMapping:
		return decodeFields(mapping.Fields(), node, path)
	case target.Kind() == reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		setDefaults(target)
		return decode(target.Elem(), node, path)
	case decodesItself:
		return decodeLeaf(target, node, path)
	case target.Kind() == reflect.Struct:
		return decodeFields(FieldsOf(target), node, path)
	case target.Kind() == reflect.Slice:
		return decodeList(target, node, path)
	default:
		return decodeLeaf(target, node, path)
	}
}

func decodeFields(fields map[string]reflect.Value, node *yaml.Node, path *field.Path) (errs field.ErrorList) {
	if node.Kind != yaml.MappingNode {
		return mismatch(path, node, "keys and values")
	}
	var entries map[string]yaml.Node
	if err := node.Decode(&entries); err != nil {
		cause := strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: unmarshal errors:")), " ")
		return field.ErrorList{field.Invalid(orTop(path), field.OmitValueType{}, cause)}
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
		setDefaults(target.Index(i).Addr())
		errs = append(errs, decode(target.Index(i), item, path.Index(i))...)
	}
	return errs
}

func setDefaults(pointer reflect.Value) {
	if value, ok := pointer.Interface().(Defaulter); ok {
		value.SetDefaults()
	}
}

func decodeLeaf(target reflect.Value, node *yaml.Node, path *field.Path) field.ErrorList {
	pointer := target.Addr().Interface()
	var err error
	if target.Kind() == reflect.String || target.Kind() == reflect.Bool {
		// YAML's own rules apply, by which 0 is text and "no" is false.
		err = node.Decode(pointer)
	} else {
		err = viaJSON(node, pointer)
	}
	if err != nil {
		return mismatch(path, node, describe(target, err))
	}
	return nil
}

// describe says what kind of value the target takes.
func describe(target reflect.Value, cause error) string {
	switch {
	case target.Kind() == reflect.String:
		return "text"
	case target.Kind() == reflect.Bool:
		return "true or false"
	case target.CanInt():
		return "a whole number"
	case target.CanFloat():
		return "a number"
	case target.Type() == reflect.TypeFor[metav1.Duration]():
		return "a duration such as 30s or 10m"
	case target.Type() == reflect.TypeFor[intstr.IntOrString]():
		return "a whole number, or a percentage such as 20%"
	default:
		return fmt.Sprintf("a valid value (%v)", cause)
	}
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

// IsNull is true for "null", "~" and a key with no value.
func IsNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
