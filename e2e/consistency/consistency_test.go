// Package consistency_test checks that files of the repository agree with each other. It needs no sandbox.
package consistency_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	kind "sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
	"sigs.k8s.io/yaml"
)

const repository = "../.."

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(repository, path))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestTheDaemonLinksNoClusterOfItsOwn(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", repository).Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, banned := range []string{"keelson/e2e", "go.etcd.io/etcd/server", "cmd/kube-apiserver"} {
		if strings.Contains(string(out), banned) {
			t.Errorf("the daemon imports %s", banned)
		}
	}
}

func TestEveryAlertHasARunbookEntry(t *testing.T) {
	var alerts struct {
		Groups []struct{ Rules []struct{ Alert string } }
	}
	if err := yaml.Unmarshal(read(t, "deploy/helm/keelson/files/alerts.yaml"), &alerts); err != nil {
		t.Fatal(err)
	}
	if len(alerts.Groups) == 0 {
		t.Fatal("there are no alerts")
	}
	runbook := string(read(t, "docs/runbook.md"))
	for _, group := range alerts.Groups {
		for _, rule := range group.Rules {
			if !strings.Contains(runbook, "\n### "+rule.Alert+"\n") {
				t.Errorf("docs/runbook.md has no section for %s", rule.Alert)
			}
		}
	}
}

func TestKindsOwnTypesReadOurCluster(t *testing.T) {
	var cluster kind.Cluster
	if err := yaml.UnmarshalStrict(read(t, "e2e/kind/cluster.yaml"), &cluster); err != nil {
		t.Fatal(err)
	}
	if cluster.APIVersion != "kind.x-k8s.io/v1alpha4" {
		t.Errorf("the API version is %s", cluster.APIVersion)
	}
	if role := cluster.Nodes[len(cluster.Nodes)-1].Role; role != kind.WorkerRole {
		t.Errorf("the last node's role is %s, want a worker", role)
	}
}
