package config

import (
	"encoding/json"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keelson-io/keelson/config/overlay"
)

// Schema is the part of JSON Schema that describes the file's keys and their types. It leaves values to Validate.
type Schema struct {
	// Type is empty for a value that can be anything.
	Type       []string           `json:"type,omitempty"`
	Properties map[string]*Schema `json:"properties,omitempty"`
	// AdditionalProperties is false, or the schema of a map's values.
	AdditionalProperties json.RawMessage `json:"additionalProperties,omitempty"`
	Items                *Schema         `json:"items,omitempty"`
}

// LaterDecoder is a section with keys that it keeps as raw JSON, for its module to decode.
type LaterDecoder interface {
	// DecodedAs has the type of each such key.
	DecodedAs() map[string]reflect.Type
}

// SchemaOf describes the configuration of these modules.
func SchemaOf(cfg *Configuration) *Schema { return schemaOf(reflect.ValueOf(cfg).Elem()) }

// schemaOf accepts what package overlay does. So any key can be null, and a number or a boolean can stand for text.
func schemaOf(value reflect.Value) *Schema {
	either := func(types ...string) *Schema { return &Schema{Type: append(types, "null")} }
	element := func() *Schema { return schemaOf(reflect.New(value.Type().Elem()).Elem()) }
	_, decodesItself := value.Addr().Interface().(json.Unmarshaler)
	mapping, isMapping := value.Addr().Interface().(overlay.Mapping)
	switch {
	case isMapping:
		fields := mapping.Fields()
		if section, isSection := mapping.(*Section); isSection {
			section.replaceRawFields(fields)
		}
		return objectSchema(fields)
	case value.Type() == reflect.TypeFor[metav1.Duration]():
		return either("string")
	case value.Type() == reflect.TypeFor[intstr.IntOrString]():
		return either("integer", "string")
	case decodesItself:
		return &Schema{}
	case value.Kind() == reflect.Pointer:
		return element()
	case value.Kind() == reflect.Struct:
		return objectSchema(overlay.FieldsOf(value))
	case value.Kind() == reflect.Slice:
		list := either("array")
		list.Items = element()
		return list
	case value.Kind() == reflect.Map:
		object := either("object")
		object.AdditionalProperties, _ = json.Marshal(element()) // a Schema always encodes
		return object
	case value.Kind() == reflect.String:
		return either("string", "number", "boolean")
	case value.Kind() == reflect.Bool:
		return either("boolean")
	case value.CanFloat():
		return either("number")
	default:
		return either("integer")
	}
}

func (s *Section) replaceRawFields(fields map[string]reflect.Value) {
	if later, ok := s.settings.Interface().(LaterDecoder); ok {
		for key, decoded := range later.DecodedAs() {
			fields[key] = reflect.New(decoded).Elem()
		}
	}
}

func objectSchema(fields map[string]reflect.Value) *Schema {
	object := &Schema{Type: []string{"object", "null"}, Properties: map[string]*Schema{}, AdditionalProperties: []byte("false")}
	for key, field := range fields {
		object.Properties[key] = schemaOf(field)
	}
	return object
}
