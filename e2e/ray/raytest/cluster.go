// Package raytest makes and inspects RayClusters in a sandbox, for the tests of any area.
package raytest

import (
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"strings"
	"testing"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson/e2e/manifest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

type warnings []string

func (w *warnings) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

// CreateCluster makes the example cluster in a namespace, and returns admission's warnings too.
func CreateCluster(t *testing.T, c *Cluster, namespace string) (*rayv1.RayCluster, string) {
	var heard warnings
	cfg := rest.CopyConfig(c.Config)
	cfg.WarningHandler = &heard
	listening, err := manifest.NewClient(cfg)
	Must(t, err)
	Eventually(t, func() error { return listening.Create(t.Context(), Example(t, "ray.yaml", namespace)[0]) })
	return Read[rayv1.RayCluster](t, c, namespace, "demo"), strings.Join(heard, "\n")
}

// Check runs the keelson of this tree, also where $KEELSON_BINARY names another daemon to test.
func Check(t *testing.T, c *Cluster, args ...string) (string, error) {
	return c.Exec(t, string(c.Binaries)+"/keelson", append([]string{"ray", "check"}, args...)...)
}

// AwaitOpenPorts waits until from can reach exactly these ports of a cluster's head, by name.
func AwaitOpenPorts(t *testing.T, c *Cluster, namespace, cluster, from, want string) {
	t.Helper()
	Eventually(t, func() error {
		out, err := Check(t, c, cluster, "-n", namespace, "--from", from, "-o", "json")
		var result struct {
			Ports []struct {
				Name      string
				Reachable bool
			}
		}
		if err != nil || json.Unmarshal([]byte(out), &result) != nil {
			return errors.New(out)
		}
		var open []string
		for _, port := range result.Ports {
			if port.Reachable {
				open = append(open, port.Name)
			}
		}
		return Want("the ports open to "+from, strings.Join(open, " "), want)
	})
}

//go:embed testdata
var testdata embed.FS

// Samples holds manifests of clusters, jobs and services, as users write them.
func Samples(t *testing.T) fs.FS {
	samples, err := fs.Sub(testdata, "testdata")
	Must(t, err)
	return samples
}

// Sample returns the first object of a file in Samples, put in a namespace.
func Sample(t *testing.T, file, namespace string) *unstructured.Unstructured {
	objects, err := manifest.Read(Samples(t), file)
	Must(t, err)
	objects[0].SetNamespace(namespace)
	return objects[0]
}

// These are the names that keelson gives to the objects of a cluster named "demo".
const (
	DemoCA           = "demo-ca-secret-745cd1cd"
	DemoHeadPolicy   = "demo-head-6161c9cb"
	DemoWorkerPolicy = "demo-workers-13d907d0"
)
