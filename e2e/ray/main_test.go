// Package ray_test tests the ray module, with KubeRay's controllers and with real Ray.
package ray_test

import (
	"testing"

	"github.com/keelson-io/keelson/e2e/sandboxtest"
)

var bin sandboxtest.Binaries

func TestMain(m *testing.M) {
	bin = sandboxtest.Build()
	m.Run()
}
