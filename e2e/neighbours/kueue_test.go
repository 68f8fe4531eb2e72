//go:build neighbours

package neighbours_test

import (
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/manifest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/platform/pki"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// runKueue has a queue "queue" in the namespace default, whose quota is all 60 CPUs of two nodes.
func runKueue(t *testing.T, flavor string) *Cluster {
	program := fromEnvironment(t, "KUEUE")
	components := fromEnvironment(t, "KUEUE_COMPONENTS")
	c := bin.Start(t, "--nodes", "2", "--report", "keelson")
	installCRDs(t, c, filepath.Join(components, "crd/bases"))
	var crds unstructured.UnstructuredList
	crds.SetAPIVersion("apiextensions.k8s.io/v1")
	crds.SetKind("CustomResourceDefinitionList")
	Must(t, c.List(t.Context(), &crds))
	// Kueue does not start until it has put its CA here. Only the stored version is used, so nothing is converted.
	for _, crd := range crds.Items {
		if strings.HasSuffix(crd.GetName(), ".kueue.x-k8s.io") {
			c.Merge(t, &crd, `{"spec":{"conversion":{"strategy":"Webhook",
  "webhook":{"conversionReviewVersions":["v1"],"clientConfig":{"url":"https://127.0.0.1:19443/convert"}}}}}`)
		}
	}

	// Kueue would get its certificate from a mounted Secret.
	dir := t.TempDir()
	authority, err := pki.NewAuthority("kueue", time.Now())
	Must(t, err)
	pair, err := authority.Issue(pkix.Name{CommonName: "kueue"}, []string{"127.0.0.1"}, time.Now())
	Must(t, err)
	writeFile(t, dir, "tls.crt", pair.Cert)
	writeFile(t, dir, "tls.key", pair.Key)
	Must(t, c.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "kueue-webhook-server-cert"}}))
	installJobWebhooks(t, c, components, authority.Cert)

	config := writeFile(t, dir, "config.yaml", fmt.Appendf(nil, `apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
namespace: kube-system
leaderElection: {leaderElect: false}
featureGates: {VisibilityOnDemand: false}
health: {healthProbeBindAddress: "127.0.0.1:18081"}
metrics: {bindAddress: "0"}
webhook: {host: 127.0.0.1, port: 19443, certDir: %q}
integrations: {frameworks: [batch/job]}
waitForPodsReady: {timeout: 10s, requeuingStrategy: {backoffBaseSeconds: 1, backoffMaxSeconds: 2}}`, dir))
	run(t, c, nil, program, "--config", config)

	for _, text := range []string{
		`kind: Topology, metadata: {name: nodes}, spec: {levels: [{nodeLabel: kubernetes.io/hostname}]}`,
		`kind: ResourceFlavor, metadata: {name: flavor}, spec: ` + flavor,
		`kind: ClusterQueue, metadata: {name: queue}, spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu, memory],
  flavors: [{name: flavor, resources: [{name: cpu, nominalQuota: 60}, {name: memory, nominalQuota: 100Gi}]}]}]}`,
		`kind: LocalQueue, metadata: {name: queue}, spec: {clusterQueue: queue}`,
	} {
		obj := FromYAML(t, "", "{apiVersion: kueue.x-k8s.io/v1beta2, "+text+"}")
		if obj.GetKind() == "LocalQueue" {
			obj.SetNamespace(metav1.NamespaceDefault)
		}
		Eventually(t, func() error { return manifest.Apply(t.Context(), c, obj) })
	}
	return c
}

// installJobWebhooks points Kueue's own webhooks for Jobs and for its kinds at loopback.
func installJobWebhooks(t *testing.T, c *Cluster, components string, ca []byte) {
	configurations, err := manifest.Read(os.DirFS(components), "webhook/manifests.yaml")
	Must(t, err)
	for _, configuration := range configurations {
		all, _, _ := unstructured.NestedSlice(configuration.Object, "webhooks")
		var kept []any
		for _, entry := range all {
			webhook := entry.(map[string]any)
			path, _, _ := unstructured.NestedString(webhook, "clientConfig", "service", "path")
			if Contains(path, "-batch-v1-job") == nil || Contains(path, "-kueue-x-k8s-io-") == nil {
				webhook["clientConfig"] = map[string]any{"url": "https://127.0.0.1:19443" + path, "caBundle": base64.StdEncoding.EncodeToString(ca)}
				kept = append(kept, webhook)
			}
		}
		configuration.Object["webhooks"] = kept
		c.ApplyAll(t, configuration)
	}
}

// submit queues a Job of pods with 10 CPUs.
func submit(t *testing.T, c *Cluster, name string, pods int32, template metav1.ObjectMeta) *batchv1.Job {
	spec := shapes.Pod("", "10").Spec
	spec.RestartPolicy = corev1.RestartPolicyNever
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{"kueue.x-k8s.io/queue-name": "queue"}},
		Spec:       batchv1.JobSpec{Parallelism: &pods, Completions: &pods, Template: corev1.PodTemplateSpec{ObjectMeta: template, Spec: spec}},
	}
	Must(t, c.Create(t.Context(), job))
	return job
}

func podsOf(t *testing.T, c *Cluster, job *batchv1.Job) []corev1.Pod {
	return c.Pods(t, job.Namespace, client.MatchingLabels{batchv1.JobNameLabel: job.Name})
}

func awaitRunning(t *testing.T, c *Cluster, job *batchv1.Job, want int) {
	t.Helper()
	Eventually(t, func() error {
		running := slices.DeleteFunc(podsOf(t, c, job), func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
		return Want("the running pods of "+job.Name, len(running), want)
	})
}

func end(t *testing.T, c *Cluster, job *batchv1.Job) {
	Must(t, c.Delete(t.Context(), job, client.PropagationPolicy(metav1.DeletePropagationBackground)))
}

// Two nodes have four zones, and so hold four pods of 10 CPUs. The quota allows six.
func TestKueueAdmitsByTotalsAndRequeuesWhatZonesCannotHold(t *testing.T) {
	c := runKueue(t, "{}")
	first := submit(t, c, "first", 3, metav1.ObjectMeta{})
	awaitRunning(t, c, first, 3)

	Step(t, "with no PodGroup, a Job holds a zone until waitForPodsReady takes it back", func(t *testing.T) {
		loose := submit(t, c, "loose", 3, metav1.ObjectMeta{})
		awaitRunning(t, c, loose, 1)
		c.AwaitEvent(t, loose.Namespace, "EvictedDueToPodsReadyTimeout", "job-loose")
		end(t, c, loose)
		Eventually(t, func() error { return Want("its pods", len(podsOf(t, c, loose)), 0) })
	})
	const group = `{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: gang}, spec: {minMember: 3}}`
	c.ApplyAll(t, FromYAML(t, first.Namespace, group))
	gang := submit(t, c, "gang", 3, metav1.ObjectMeta{Labels: map[string]string{"scheduling.x-k8s.io/pod-group": "gang"}})
	Step(t, "with one, it holds none", func(t *testing.T) {
		c.AwaitEvent(t, gang.Namespace, "FailedScheduling", "gang needs 3 members at once: 1 fit")
		c.AwaitEvent(t, gang.Namespace, "EvictedDueToPodsReadyTimeout", "job-gang")
		bound := slices.ContainsFunc(c.Events(t, gang.Namespace, "Scheduled"), func(m string) bool { return Contains(m, "default/gang-") == nil })
		Must(t, Want("whether a member was bound", bound, false))
	})
	Step(t, "a Job beyond the quota gets no pods, and the gang starts when there are zones", func(t *testing.T) {
		beyond := submit(t, c, "beyond", 7, metav1.ObjectMeta{})
		end(t, c, first)
		awaitRunning(t, c, gang, 3)
		Must(t, Want("the pods beyond the quota", len(podsOf(t, c, beyond)), 0))
	})
}

func TestKueuesTopologyAwareSchedulingPinsAPodToAFragmentedNodeAgainAndAgain(t *testing.T) {
	c := runKueue(t, "{topologyName: nodes, nodeLabels: {kubernetes.io/os: linux}}")
	var others []*corev1.Pod
	for _, name := range []string{"a", "b"} {
		others = append(others, CreatePod(t, c, metav1.NamespaceDefault, OnNode("node-0", shapes.Pod(name, "9"))))
		AwaitPhase(t, c, others[len(others)-1], corev1.PodRunning)
	}
	job := submit(t, c, "pinned", 1, metav1.ObjectMeta{Annotations: map[string]string{"kueue.x-k8s.io/podset-required-topology": corev1.LabelHostname}})

	// node-1 is empty all the while.
	refused := map[string]bool{}
	Eventually(t, func() error {
		for _, pod := range podsOf(t, c, job) {
			Must(t, Want("the pod's node", pod.Spec.NodeName, ""))
			if errors.Join(Contains(WhyPending(&pod), "cannot align"), Want("", pod.Spec.NodeSelector[corev1.LabelHostname], "node-0")) == nil {
				refused[pod.Name] = true
			}
		}
		return Want("the admissions that ended on node-0", len(refused), 3)
	})
	Must(t, c.Delete(t.Context(), others[0]))
	awaitRunning(t, c, job, 1)
}
