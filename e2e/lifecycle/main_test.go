// Package lifecycle_test tests the lifecycle module and the node registry.
package lifecycle_test

import (
	"testing"

	"github.com/keelson-io/keelson/e2e/sandboxtest"
)

var bin sandboxtest.Binaries

func TestMain(m *testing.M) {
	bin = sandboxtest.Build()
	m.Run()
}
