// Package e2e runs the platform in the test's own process. Each directory below tests one area from outside.
package e2e

import (
	"testing"

	"github.com/keelson-io/keelson/e2e/sandboxtest"
)

var (
	bin      sandboxtest.Binaries
	contains = sandboxtest.Contains
)

func TestMain(m *testing.M) {
	bin = sandboxtest.Build()
	m.Run()
}
