package e2e

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/deploy"
	"github.com/keelson-io/keelson/e2e/manifest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/ray"
)

// streamAdmissions sends RayClusters through the webhooks until stop, which fails the test if any was not protected.
func streamAdmissions(t *testing.T, c *Cluster) (stop func()) {
	cluster := Example(t, "ray.yaml", c.Namespace(t))[0]
	admit := func() error {
		sent := cluster.DeepCopy()
		err := c.Create(t.Context(), sent, client.DryRunAll)
		return errors.Join(err, Want("whether it is protected", sent.GetAnnotations()[ray.ProfileAnnotation] != "", true))
	}
	Eventually(t, admit)
	ctx, cancel := context.WithCancel(t.Context())
	var sending sync.WaitGroup
	var failures []error
	sent := 0
	sending.Go(func() {
		for pace := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-pace {
			if err := admit(); err != nil {
				failures = append(failures, err)
			}
			sent++
		}
	})
	return func() {
		t.Helper()
		cancel()
		sending.Wait()
		t.Logf("%d of %d admissions failed", len(failures), sent)
		Must(t, errors.Join(failures[:min(3, len(failures))]...))
	}
}

// awaitRollout returns the pods of keelson's Deployment, once no others are left.
func awaitRollout(t *testing.T, c *Cluster) (pods []corev1.Pod) {
	t.Helper()
	Eventually(t, func() error {
		d := Read[appsv1.Deployment](t, c, "keelson-system", "keelson")
		pods = c.Pods(t, d.Namespace, client.MatchingLabels(d.Spec.Selector.MatchLabels))
		return errors.Join(Want("the generation", d.Status.ObservedGeneration, d.Generation), Want("pods", len(pods), int(*d.Spec.Replicas)),
			Want("updated replicas", d.Status.UpdatedReplicas, *d.Spec.Replicas), Want("ready replicas", d.Status.ReadyReplicas, *d.Spec.Replicas))
	})
	return pods
}

func TestNoAdmissionFailsThroughARotationAndARollingRestart(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--install=false", "--nodes", "3")
	shipped, err := manifest.Read(deploy.Files, "keelson.yaml")
	Must(t, err)
	c.ApplyAll(t, shipped...)
	first := awaitRollout(t, c)
	Must(t, Want("whether the replicas share a node", first[0].Spec.NodeName == first[1].Spec.NodeName, false))
	stop := streamAdmissions(t, c)

	old := Read[corev1.Secret](t, c, "keelson-system", "keelson-webhook-ca")
	Must(t, c.Delete(t.Context(), old))
	c.ApplyAll(t, shipped...)
	Eventually(t, func() error {
		ca := Read[corev1.Secret](t, c, old.Namespace, old.Name).Data["tls.crt"]
		bundle := Read[admissionv1.MutatingWebhookConfiguration](t, c, "", "keelson-ray").Webhooks[0].ClientConfig.CABundle
		return errors.Join(Want("whether the CA is the old one", bytes.Equal(ca, old.Data["tls.crt"]), false), Want("whether it alone is trusted", bytes.Equal(bundle, ca), true))
	})

	c.Merge(t, Read[appsv1.Deployment](t, c, "keelson-system", "keelson"), `{"spec":{"template":{"metadata":{"annotations":{"example.com/restart":"1"}}}}}`)
	awaitRollout(t, c)
	Must(t, errors.Join(gone(t, c, &first[0])(), gone(t, c, &first[1])()))
	stop()
}
