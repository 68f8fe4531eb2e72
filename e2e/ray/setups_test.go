package ray_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

func rayPod(t *testing.T, c *Cluster, namespace, role string) *corev1.Pod {
	t.Helper()
	var pods []corev1.Pod
	Eventually(t, func() error {
		pods = c.Pods(t, namespace, client.MatchingLabels{"ray.io/node-type": role})
		return Want("whether there is a "+role+" pod", len(pods) > 0, true)
	})
	return &pods[0]
}

// applyAsArgoCD creates an object with the annotation of a client-side apply.
func applyAsArgoCD(t *testing.T, c *Cluster, manifest *unstructured.Unstructured) {
	applied, err := manifest.MarshalJSON()
	obj := manifest.DeepCopy()
	obj.SetAnnotations(map[string]string{corev1.LastAppliedConfigAnnotation: string(applied)})
	Must(t, errors.Join(err, c.Create(t.Context(), obj)))
}

func TestRayWorksInOrdinarySetups(t *testing.T) {
	c := bin.Start(t, "--replicas", "0")
	keelson := c.Daemon(t)
	raytest.RunKubeRay(t, c)

	t.Run("a cluster with lists of its own shows no drift, and its pods are protected", func(t *testing.T) {
		manifest := raytest.Sample(t, "own-lists.yaml", c.Namespace(t))
		applyAsArgoCD(t, c, manifest)
		Must(t, raytest.Synced(t, c, manifest))
		cluster := raytest.AwaitPods(t, c, manifest.GetNamespace())
		Must(t, errors.Join(Want("the version", cluster.Spec.RayVersion, "2.54.0"), raytest.Synced(t, c, manifest)))
		runIssuer(t, rayPod(t, c, cluster.Namespace, "worker"), "127.0.0.9", Read[corev1.Secret](t, c, cluster.Namespace, raytest.DemoCA))
		out, _ := c.Run(t, "uninstall", "--dry-run")
		Must(t, Contains(out, cluster.Namespace+"/demo gets TLS as its pods are created"))
	})

	t.Run("so does one with none", func(t *testing.T) {
		manifest := Example(t, "ray.yaml", c.Namespace(t))[0]
		applyAsArgoCD(t, c, manifest)
		Must(t, raytest.Synced(t, c, manifest))
	})

	t.Run("the autoscaler and the credentials use the cluster's own token", func(t *testing.T) {
		manifest := raytest.Sample(t, "autoscaled.yaml", c.Namespace(t))
		c.ApplyAll(t, FromYAML(t, manifest.GetNamespace(), "{apiVersion: v1, kind: Secret, metadata: {name: mine}, stringData: {auth_token: s3cret}}"))
		editHead(t, manifest, "{env: [{name: RAY_AUTH_TOKEN, valueFrom: {secretKeyRef: {name: mine, key: auth_token}}}]}")
		c.ApplyAll(t, manifest)
		cluster := raytest.AwaitPods(t, c, manifest.GetNamespace())
		for _, pod := range c.Pods(t, cluster.Namespace) {
			for _, container := range pod.Spec.Containers {
				i := slices.IndexFunc(container.Env, func(e corev1.EnvVar) bool { return e.Name == "RAY_AUTH_TOKEN" })
				Must(t, Want("the Secret of "+container.Name, container.Env[i].ValueFrom.SecretKeyRef.Name, "mine"))
			}
		}
		dir := t.TempDir()
		Eventually(t, func() error {
			_, err := c.Run(t, "ray", "credentials", cluster.Name, "-n", cluster.Namespace, "--dir", dir)
			return err
		})
		Must(t, Want("the token", ReadFile(t, filepath.Join(dir, "token")), "s3cret"))
		out, _ := c.Run(t, "ray", "credentials", cluster.Name, "-n", cluster.Namespace, "--lifetime", "169h")
		Must(t, Contains(out, "at most 168h"))
	})

	t.Run("a LimitRange with a high minimum blocks no pod", func(t *testing.T) {
		manifest := Example(t, "ray.yaml", c.Namespace(t))[0]
		c.ApplyAll(t, FromYAML(t, manifest.GetNamespace(), "{apiVersion: v1, kind: LimitRange, metadata: {name: min}, spec: {limits: [{type: Container, min: {memory: 200Mi}}]}}"))
		Eventually(t, func() error {
			dryRun := manifest.DeepCopy()
			return errors.Join(c.Create(t.Context(), dryRun, client.DryRunAll), Contains(fmt.Sprint(dryRun.Object), "200Mi"))
		})
		c.ApplyAll(t, manifest)
		raytest.AwaitPods(t, c, manifest.GetNamespace())
	})

	t.Run("a Redis cleanup pod starts without the token's Secret", func(t *testing.T) {
		for _, manifest := range []*unstructured.Unstructured{Example(t, "ray.yaml", c.Namespace(t))[0], raytest.Sample(t, "own-lists.yaml", c.Namespace(t))} {
			Must(t, unstructured.SetNestedField(manifest.Object, "redis:6379", "spec", "gcsFaultToleranceOptions", "redisAddress"))
			// Foreground deletion takes the autoscaler's ServiceAccount too, and that one is KubeRay's.
			unstructured.RemoveNestedField(manifest.Object, "spec", "enableInTreeAutoscaling")
			c.ApplyAll(t, manifest)
			cluster := raytest.AwaitPods(t, c, manifest.GetNamespace())
			Must(t, c.Delete(t.Context(), cluster, client.PropagationPolicy(metav1.DeletePropagationForeground)))
			env := rayPod(t, c, cluster.Namespace, "redis-cleanup").Spec.Containers[0].Env
			token := env[slices.IndexFunc(env, func(e corev1.EnvVar) bool { return e.Name == "RAY_AUTH_TOKEN" })].ValueFrom.SecretKeyRef
			Must(t, Want("whether the token is optional", token.Optional != nil && *token.Optional, true))
		}
	})

	t.Run("warnings are Events on the cluster and on its owner", func(t *testing.T) {
		job := raytest.Sample(t, "job-k8sjob.yaml", c.Namespace(t))
		Must(t, unstructured.SetNestedField(job.Object, "2.52.0", "spec", "rayClusterSpec", "rayVersion"))
		c.ApplyAll(t, job)
		for _, kind := range []string{"RayJob", "RayCluster"} {
			Eventually(t, func() error {
				var events corev1.EventList
				err := c.List(t.Context(), &events, client.InNamespace(job.GetNamespace()), client.MatchingFields{"involvedObject.kind": kind, "reason": "ProtectionWarning"})
				return errors.Join(err, Contains(fmt.Sprint(events.Items), "ray logs", "a third of its metrics"))
			})
		}
	})

	t.Run("a cluster that a later webhook hands to MultiKueue is not mutated", func(t *testing.T) {
		namespace := c.Namespace(t)
		standInForKueue(t, c, namespace)
		Eventually(t, func() error {
			manifest := Example(t, "ray.yaml", namespace)[0]
			err := c.Create(t.Context(), manifest, client.DryRunAll)
			stored := fmt.Sprint(manifest.Object["spec"], manifest.GetAnnotations())
			return errors.Join(err, Contains(stored, "multikueue"), Want("traces in "+stored, strings.Count(stored, "keelson-")+strings.Count(stored, "auth"), 0))
		})
	})

	t.Run("while keelson is down, no pod that needs it starts unprotected", func(t *testing.T) {
		manifest := raytest.Sample(t, "own-lists.yaml", c.Namespace(t))
		c.ApplyAll(t, manifest)
		cluster := raytest.AwaitPods(t, c, manifest.GetNamespace())
		Must(t, keelson.Stop())
		template := cluster.Spec.WorkerGroupSpecs[0].Template
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: "worker", Labels: template.Labels}, Spec: template.Spec}
		Must(t, Refused(c.Create(t.Context(), pod), "failed calling webhook"))
		unlabelled := Read[rayv1.RayCluster](t, c, cluster.Namespace, cluster.Name)
		Must(t, Refused(c.TryMerge(t.Context(), unlabelled, `{"spec":{"headGroupSpec":{"template":{"metadata":null}}}}`), "failed calling webhook"))
		labelledPod(t, c, cluster.Namespace, "unrelated", nil)
	})
}

// editHead sets fields of a manifest's Ray container on the head.
func editHead(t *testing.T, cluster *unstructured.Unstructured, fields string) {
	path := []string{"spec", "headGroupSpec", "template", "spec", "containers"}
	containers, _, _ := unstructured.NestedSlice(cluster.Object, path...)
	maps.Copy(containers[0].(map[string]any), FromYAML(t, "", "{kind: Fields, fields: "+fields+"}").Object["fields"].(map[string]any))
	Must(t, unstructured.SetNestedSlice(cluster.Object, containers, path...))
}

// standInForKueue sets managedBy from a webhook configuration that has the name of Kueue's, and so runs after ours.
func standInForKueue(t *testing.T, c *Cluster, namespace string) {
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Patched("", jsonpatch.NewOperation("add", "/spec/managedBy", "kueue.x-k8s.io/multikueue"))
	})})
	t.Cleanup(server.Close)
	registration := raytest.ClusterWebhook("kueue-mutating-webhook-configuration", "mraycluster.kb.io", server)
	registration.Webhooks[0].NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}}
	Must(t, c.Create(t.Context(), registration))
}
