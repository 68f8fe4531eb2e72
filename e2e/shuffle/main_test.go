// Package shuffle_test tests the shuffle module, against stand-ins for Uniffle and against the real one.
package shuffle_test

import (
	"testing"

	"github.com/keelson-io/keelson/e2e/sandboxtest"
)

var bin sandboxtest.Binaries

func TestMain(m *testing.M) {
	bin = sandboxtest.Build()
	m.Run()
}
