//go:build node

package node_test

import (
	"os"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// exporter writes the node's NodeResourceTopology.
type exporter interface {
	images(*testing.T) []string
	start(*testing.T, *realNode)
	recountDevices(*testing.T, *realNode)
}

func newExporter() exporter {
	if binary := os.Getenv("NFD_TOPOLOGY_UPDATER"); binary != "" {
		return realNFD{binary: binary, chart: os.Getenv("NFD_CHART")}
	}
	return ownReporter{}
}

// realNFD is Node Feature Discovery's topology updater, installed by its chart with the values that the docs give.
type realNFD struct{ binary, chart string }

func (e realNFD) images(t *testing.T) []string {
	dir := t.TempDir()
	install(t, dir, "bin/nfd-topology-updater", e.binary)
	return []string{writeImage(t, "docker.io/library/nfd:test", dir, v1.Config{Env: []string{"PATH=/bin", "GOMAXPROCS=2"}})}
}

func (e realNFD) start(t *testing.T, n *realNode) {
	n.tool(t, "helm", "install", "nfd", e.chart, "--namespace", "nfd", "--create-namespace", "--wait",
		"--values", "../../deploy/nfd-values.yaml",
		"--set", "image.repository=nfd,image.tag=test,image.pullPolicy=Never",
		"--set", "master.enable=false,worker.enable=false,gc.enable=false,topologyUpdater.createCRDs=false")
}

func (realNFD) recountDevices(t *testing.T, n *realNode) {
	Must(t, n.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace("nfd")))
}

// ownReporter is keelson's, which the chart installs.
type ownReporter struct{}

func (ownReporter) images(*testing.T) []string { return nil }

func (ownReporter) start(*testing.T, *realNode) {}

func (ownReporter) recountDevices(*testing.T, *realNode) {}
