// Package platform_test tests what the modules share: the daemon, its certificates, metrics and commands, and the sandbox.
package platform_test

import (
	"testing"

	"github.com/keelson-io/keelson/e2e/sandboxtest"
)

var bin sandboxtest.Binaries

func TestMain(m *testing.M) {
	bin = sandboxtest.Build()
	m.Run()
}
