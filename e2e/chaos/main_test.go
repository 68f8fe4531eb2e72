// Package chaos_test injects faults into two replicas of keelson under load.
package chaos_test

import (
	"testing"

	"github.com/keelson-io/keelson/e2e/sandboxtest"
)

var bin sandboxtest.Binaries

func TestMain(m *testing.M) {
	bin = sandboxtest.Build()
	m.Run()
}
