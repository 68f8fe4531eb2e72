package raytest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// drift finds where live is more than want with fields added, which is all that Argo CD's default diff overlooks.
func drift(path string, want, live any) (err error) {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		for key, value := range want {
			err = errors.Join(err, drift(path+"."+key, value, fields[key]))
		}
	case []any:
		items, _ := live.([]any)
		if len(items) != len(want) {
			return fmt.Errorf("%s has %d items, want %d", path, len(items), len(want))
		}
		for i := range want {
			err = errors.Join(err, drift(fmt.Sprint(path, "[", i, "]"), want[i], items[i]))
		}
	default:
		err = Want(path, fmt.Sprint(live), fmt.Sprint(want))
	}
	return err
}

// Synced also asks $ARGOCD_DIFF, if that is set: a program that is given the two files, and prints Argo CD's verdict.
func Synced(t *testing.T, c *Cluster, manifest *unstructured.Unstructured) error {
	live := manifest.DeepCopy()
	Must(t, c.Get(t.Context(), client.ObjectKeyFromObject(manifest), live))
	err := drift("spec", manifest.Object["spec"], live.Object["spec"])
	program := os.Getenv("ARGOCD_DIFF")
	if program == "" {
		return err
	}
	var files []string
	for _, obj := range []*unstructured.Unstructured{manifest, live} {
		data, err := obj.MarshalJSON()
		files = append(files, filepath.Join(t.TempDir(), "object.json"))
		Must(t, errors.Join(err, os.WriteFile(files[len(files)-1], data, 0o600)))
	}
	verdict, runErr := c.Exec(t, program, files...)
	t.Log("Argo CD says", verdict)
	return errors.Join(err, runErr, Want("Argo CD's verdict", strings.TrimSpace(verdict), "Synced"))
}
