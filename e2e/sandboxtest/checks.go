package sandboxtest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// patience is long, since it only matters when a test is about to fail.
const patience = 90 * time.Second

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until check passes.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	Within(t, patience, check)
}

// Within is Eventually for conditions that take longer.
func Within(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	began := time.Now()
	pause := 20 * time.Millisecond
	for {
		err := check()
		if err == nil {
			return
		}
		if time.Since(began) > limit {
			t.Fatalf("still, after %s: %v", limit, err)
		}
		<-time.After(pause)
		pause = min(pause+pause/4, 250*time.Millisecond)
	}
}

// Want is nil if got is want.
func Want[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s is %v, want %v", what, got, want)
	}
	return nil
}

// Step runs a subtest that the rest of the test builds on, and ends the test if the subtest fails.
func Step(t *testing.T, name string, step func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, step) {
		t.FailNow()
	}
}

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
		replaced := err == nil && now.GetUID() != obj.GetUID()
		return Want("whether "+obj.GetName()+" is gone", apierrors.IsNotFound(err) || replaced, true)
	}
}

// ReadFile returns a file's text.
func ReadFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	Must(t, err)
	return string(text)
}

// RequireNoWayOut ends a test that is about to run another project's program where that could reach beyond loopback.
func RequireNoWayOut(t *testing.T) {
	interfaces, err := net.Interfaces()
	Must(t, err)
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			t.Fatalf("%s leads out of this network namespace; run the test by its target in the Makefile", i.Name)
		}
	}
}
