// Command trimcrd rewrites a generated CRD so that only our own fields keep their descriptions.
// With those of the Kubernetes types in it, the CRD would be too large for "kubectl apply".
package main

import (
	"fmt"
	"os"
	"reflect"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

func main() {
	for _, path := range os.Args[1:] {
		if err := rewrite(path); err != nil {
			fmt.Fprintln(os.Stderr, "trimcrd:", err)
			os.Exit(1)
		}
	}
}

func rewrite(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.UnmarshalStrict(data, &crd); err != nil {
		return err
	}
	for _, version := range crd.Spec.Versions {
		trim(version.Schema.OpenAPIV3Schema, reflect.TypeFor[v1alpha1.RemoteShuffleService]())
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&crd)
	if err != nil {
		return err
	}
	unstructured.RemoveNestedField(content, "status")
	if data, err = yaml.Marshal(content); err != nil {
		return err
	}
	return os.WriteFile(path, append([]byte("---\n"), data...), 0o600)
}

// trim drops the descriptions below schema, except those of our types' fields. goType is nil inside another project's type.
func trim(schema *apiextensionsv1.JSONSchemaProps, goType reflect.Type) {
	if schema.Items != nil {
		schema.Items.Schema.Description = ""
		trim(schema.Items.Schema, goType)
	}
	if schema.AdditionalProperties != nil && schema.AdditionalProperties.Schema != nil {
		schema.AdditionalProperties.Schema.Description = ""
		trim(schema.AdditionalProperties.Schema, nil)
	}
	ours := ownFields(goType)
	for name, property := range schema.Properties {
		if ours[name] == nil {
			property.Description = ""
		}
		trim(&property, ours[name])
		schema.Properties[name] = property
	}
}

// ownFields returns the types of a struct's fields by their JSON names, if the struct is one of ours.
func ownFields(goType reflect.Type) map[string]reflect.Type {
	for goType != nil && (goType.Kind() == reflect.Pointer || goType.Kind() == reflect.Slice) {
		goType = goType.Elem()
	}
	if goType == nil || goType.Kind() != reflect.Struct || goType.PkgPath() != reflect.TypeFor[v1alpha1.Drain]().PkgPath() {
		return nil
	}
	fields := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(goType) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		fields[name] = field.Type
	}
	return fields
}
