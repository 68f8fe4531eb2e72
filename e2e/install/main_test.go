// Package install_test tests installing, upgrading and removing keelson, and an installed keelson from outside.
package install_test

import (
	"testing"

	"github.com/keelson-io/keelson/e2e/sandboxtest"
)

var bin sandboxtest.Binaries

func TestMain(m *testing.M) {
	bin = sandboxtest.Build()
	m.Run()
}
