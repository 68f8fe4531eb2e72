package main

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/bootstrappolicy"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/deploy"
	"github.com/keelson-io/keelson/e2e/manifest"
)

func renderedChart(t *testing.T) []*unstructured.Unstructured {
	t.Helper()
	objects, err := manifest.Read(deploy.Files, "keelson.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func clusterRole(t *testing.T, name string) rbacv1.ClusterRole {
	t.Helper()
	for _, role := range bootstrappolicy.ClusterRoles() {
		if role.Name == name {
			return role
		}
	}
	var role rbacv1.ClusterRole
	for _, obj := range renderedChart(t) {
		if obj.GetKind() != "ClusterRole" || obj.GetName() != name {
			continue
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &role); err != nil {
			t.Fatal(err)
		}
		return role
	}
	t.Fatalf("the chart has no ClusterRole %s", name)
	return role
}

func TestTheChartHasASwitchForEachModule(t *testing.T) {
	text, err := os.ReadFile("deploy/helm/keelson/values.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var values struct {
		Config struct {
			Modules map[string]struct{ Enabled bool }
		}
	}
	if err := yaml.Unmarshal(text, &values); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(modules().DefaultConfig().Modules.Names(), slices.Sorted(maps.Keys(values.Config.Modules))); diff != "" {
		t.Errorf("(-main.go +values.yaml):\n%s", diff)
	}
}

func TestTheChartAndTheDaemonAgreeOnWhichModulesHaveWebhooks(t *testing.T) {
	want := modules().DefaultConfig().Modules.WithWebhooks().Names()
	configured := sets.New[string]()
	for _, obj := range renderedChart(t) {
		if strings.HasSuffix(obj.GetKind(), "WebhookConfiguration") {
			configured.Insert(strings.TrimPrefix(obj.GetName(), "keelson-"))
		}
	}
	if diff := cmp.Diff(want, sets.List(configured)); diff != "" {
		t.Errorf("webhook configurations (-main.go +chart):\n%s", diff)
	}
	for _, name := range want {
		update := rbacv1.PolicyRule{
			APIGroups:     []string{"admissionregistration.k8s.io"},
			Resources:     []string{"validatingwebhookconfigurations"},
			ResourceNames: []string{"keelson-" + name},
			Verbs:         []string{"update"},
		}
		if allowed, _ := rbacvalidation.Covers(clusterRole(t, "keelson").Rules, []rbacv1.PolicyRule{update}); !allowed {
			t.Errorf("the daemon may not set the CA bundle of %s; add it to keelson.webhookModules in _helpers.tpl", name)
		}
	}
}

func TestEachModuleChecksThePermissionsThatTheChartGivesIt(t *testing.T) {
	cfg := modules().DefaultConfig()
	for _, m := range modules() {
		granted := clusterRole(t, "keelson-"+m.Name()).Rules
		if _, unchecked := rbacvalidation.Covers(m.Permissions(cfg), granted); len(unchecked) > 0 {
			t.Errorf("%s would not notice the loss of %v", m.Name(), unchecked)
		}
		if m.Name() == "scheduler" {
			granted = append(granted, clusterRole(t, "system:kube-scheduler").Rules...)
		}
		if _, missing := rbacvalidation.Covers(granted, m.Permissions(cfg)); len(missing) > 0 {
			t.Errorf("%s would be degraded, as the chart does not grant %v", m.Name(), missing)
		}
	}
}
