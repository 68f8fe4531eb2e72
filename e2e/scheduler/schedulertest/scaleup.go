package schedulertest

import (
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/platform/permissions"
)

// AllowScaleUp adds the rules that the chart adds with scaleUp.enabled.
func AllowScaleUp(t *testing.T, c *Cluster) {
	role := Read[rbacv1.Role](t, c, "keelson-system", "keelson")
	role.Rules = append(role.Rules, permissions.Rule("", "pods", "create"), permissions.Rule("", "configmaps", "get", "keelson"))
	Must(t, c.Update(t.Context(), role))
}
