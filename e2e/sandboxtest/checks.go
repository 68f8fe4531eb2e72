package sandboxtest

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Contains is nil if text has all of parts.
func Contains(text string, parts ...string) (err error) {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			err = errors.Join(err, fmt.Errorf("%q is missing from:\n%s", part, text))
		}
	}
	return err
}

// Refused is nil if err is an error that says all of parts.
func Refused(err error, parts ...string) error {
	if err == nil {
		return fmt.Errorf("the request went through, want a refusal that says %q", parts)
	}
	return Contains(err.Error(), parts...)
}

// Gone returns a check that the object has been deleted, or replaced by another of its name.
func Gone(t *testing.T, c *Cluster, obj client.Object) func() error {
	return func() error {
		now := obj.DeepCopyObject().(client.Object)
		err := c.Get(t.Context(), client.ObjectKeyFromObject(obj), now)
		return Want("whether "+obj.GetName()+" is gone", apierrors.IsNotFound(err) || err == nil && now.GetUID() != obj.GetUID(), true)
	}
}

// ReadFile returns a file's text.
func ReadFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	Must(t, err)
	return string(text)
}
