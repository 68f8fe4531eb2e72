package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/yaml"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/module"
)

// readSubjects returns the pod that "NAME" or "pod/NAME" names, or a pod for each template of the workload "KIND/NAME".
func readSubjects(ctx context.Context, cluster module.Cluster, namespace, argument string) ([]*corev1.Pod, error) {
	kind, name, hasKind := strings.Cut(argument, "/")
	if !hasKind {
		kind, name = "pod", argument
	}
	gvk, err := cluster.Mapper.KindFor(schema.ParseGroupResource(kind).WithVersion(""))
	if err != nil {
		return nil, fmt.Errorf("the cluster has no kind %q: %w", kind, err)
	}
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(gvk)
	if err := cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, obj); err != nil {
		return nil, fmt.Errorf("in namespace %s: %w", namespace, err)
	}
	pods, err := podsOf(obj)
	if err == nil && len(pods) == 0 {
		err = fmt.Errorf("%s %s has no pod template", gvk.Kind, module.NameOf(obj))
	}
	return pods, err
}

// readSubjectsFrom returns the pods and the pod templates of a file, or of stdin if the path is "-".
func readSubjectsFrom(path string, stdin io.Reader, namespace string) (pods []*corev1.Pod, _ error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		stdin = file
	}
	documents, err := config.ReadDocuments(stdin)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, document := range documents {
		obj := &unstructured.Unstructured{}
		if err := yaml.Unmarshal(document, &obj.Object); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		obj.SetNamespace(cmp.Or(obj.GetNamespace(), namespace))
		found, err := podsOf(obj)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		pods = append(pods, found...)
	}
	if len(pods) == 0 {
		return nil, errors.New(path + " has no pod and no pod template")
	}
	return pods, nil
}

func podsOf(obj *unstructured.Unstructured) (pods []*corev1.Pod, _ error) {
	templates := templatesIn(obj.Object)
	for i, template := range templates {
		pod := &corev1.Pod{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(template, pod); err != nil {
			return nil, fmt.Errorf("%s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
		if obj.GetKind() != "Pod" {
			pod.Namespace = obj.GetNamespace()
			pod.Name = obj.GetName()
		}
		if len(templates) > 1 {
			pod.Name += fmt.Sprint("#", i+1)
		}
		pods = append(pods, asIfCreated(pod))
	}
	return pods, nil
}

// asIfCreated gives a pod the API server's defaults, such as requests that equal its limits.
func asIfCreated(pod *corev1.Pod) *corev1.Pod {
	coredefaults.SetObjectDefaults_Pod(pod)
	pod.UID = cmp.Or(pod.UID, uuid.NewUUID())
	return pod
}

// templatesIn searches all of a decoded JSON value, because each kind keeps its pod templates in another place.
func templatesIn(value any) (templates []map[string]any) {
	children, _ := value.([]any)
	if object, ok := value.(map[string]any); ok {
		if containers, _, _ := unstructured.NestedFieldNoCopy(object, "spec", "containers"); containers != nil {
			return []map[string]any{object}
		}
		for _, key := range slices.Sorted(maps.Keys(object)) {
			children = append(children, object[key])
		}
	}
	for _, child := range children {
		templates = append(templates, templatesIn(child)...)
	}
	return templates
}
