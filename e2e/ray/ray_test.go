package ray_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/platform/pki"
)

func TestRay(t *testing.T) {
	c := bin.Start(t, "--replicas", "0", "--nodes", "0")
	keelson := c.Daemon(t, "--modules", "ray")
	fresh := func(t *testing.T) *rayv1.RayCluster {
		namespace := c.Namespace(t)
		Eventually(t, func() error { return c.Create(t.Context(), Example(t, "ray.yaml", namespace)[0]) })
		return Read[rayv1.RayCluster](t, c, namespace, "demo")
	}

	t.Run("a new cluster gets a token, and certificates that its own CA vouches for", func(t *testing.T) {
		cluster := fresh(t)
		Must(t, Want("the auth mode", cluster.Spec.AuthOptions.Mode, rayv1.AuthModeToken))
		secret, head := Read[corev1.Secret](t, c, cluster.Namespace, raytest.DemoCA), &corev1.Pod{Spec: cluster.Spec.HeadGroupSpec.Template.Spec}
		head.Labels = map[string]string{"ray.io/node-type": "head"}
		out := runIssuer(t, head, "127.0.0.9,fd00::9", secret)

		leaf, err := tls.LoadX509KeyPair(filepath.Join(out, "server.crt"), filepath.Join(out, "server.key"))
		Must(t, err)
		roots, strangers := x509.NewCertPool(), x509.NewCertPool()
		roots.AppendCertsFromPEM(secret.Data["ca.crt"])
		strangers.AppendCertsFromPEM(Read[corev1.Secret](t, c, fresh(t).Namespace, raytest.DemoCA).Data["ca.crt"])
		for _, host := range []string{"127.0.0.9", "fd00::9", "localhost", "demo-head-svc." + cluster.Namespace + ".svc.cluster.local"} {
			_, err := leaf.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
			Must(t, err)
		}
		_, err = leaf.Leaf.Verify(x509.VerifyOptions{Roots: strangers})
		Must(t, Refused(err, "unknown authority"))
		_, err = os.Stat(filepath.Join(out, "ca.key"))
		Must(t, Want("whether the CA key is out of Ray's reach", errors.Is(err, os.ErrNotExist), true))
	})

	t.Run("a deleted or widened policy is restored, and a damaged CA is replaced", func(t *testing.T) {
		cluster := fresh(t)
		want := Read[networkingv1.NetworkPolicy](t, c, cluster.Namespace, raytest.DemoHeadPolicy)
		restored := func() error {
			return Want("the change", cmp.Diff(want.Spec, Read[networkingv1.NetworkPolicy](t, c, cluster.Namespace, raytest.DemoHeadPolicy).Spec), "")
		}
		c.Merge(t, want.DeepCopy(), `{"spec":{"ingress":[{}]}}`)
		Eventually(t, restored)
		Must(t, c.Delete(t.Context(), want.DeepCopy()))
		Eventually(t, restored)
		c.Merge(t, Read[corev1.Secret](t, c, cluster.Namespace, raytest.DemoCA), `{"stringData":{"ca.key":"damaged"}}`)
		c.AwaitEvent(t, cluster.Namespace, "CAReplaced", "Restart")
	})

	t.Run("a Secret of the same name that is not ours is left alone", func(t *testing.T) {
		theirs := &corev1.Secret{StringData: map[string]string{"password": "theirs"}}
		theirs.Namespace, theirs.Name = c.Namespace(t), raytest.DemoCA
		Must(t, c.Create(t.Context(), theirs))
		c.ApplyAll(t, Example(t, "ray.yaml", theirs.Namespace)...)
		c.AwaitEvent(t, theirs.Namespace, "NameTaken", raytest.DemoCA)
		Must(t, Want("its version", Read[corev1.Secret](t, c, theirs.Namespace, raytest.DemoCA).ResourceVersion, theirs.ResourceVersion))
	})

	t.Run("replacing the spec with the original manifest keeps the protection", func(t *testing.T) {
		cluster := fresh(t)
		original := Example(t, "ray.yaml", cluster.Namespace)[0]
		original.SetResourceVersion(cluster.ResourceVersion)
		Must(t, c.Update(t.Context(), original))
		after := Read[rayv1.RayCluster](t, c, cluster.Namespace, "demo")
		Must(t, Want("the change", cmp.Diff(cluster.Spec, after.Spec)+cmp.Diff(cluster.Annotations, after.Annotations), ""))
	})

	t.Run("a suspended cluster has its CA, which is renewed with its key", func(t *testing.T) {
		suspended := Example(t, "ray.yaml", c.Namespace(t))[0]
		Must(t, unstructured.SetNestedField(suspended.Object, true, "spec", "suspend"))
		c.ApplyAll(t, suspended)
		secret := Read[corev1.Secret](t, c, suspended.GetNamespace(), raytest.DemoCA)
		old, err := pki.NewAuthority("root-ca", time.Now().AddDate(-9, -6, 0))
		Must(t, err)
		secret.Data = map[string][]byte{"ca.crt": old.Cert, "ca.key": old.Key}
		Must(t, c.Update(t.Context(), secret))
		Eventually(t, func() error {
			now := Read[corev1.Secret](t, c, secret.Namespace, raytest.DemoCA).Data
			return errors.Join(Want("the same certificate", bytes.Equal(now["ca.crt"], old.Cert), false), Want("the same key", bytes.Equal(now["ca.key"], old.Key), true))
		})
	})

	t.Run("credentials are private, short-lived and safe to eval", func(t *testing.T) {
		cluster, dir := fresh(t), filepath.Join(t.TempDir(), "it's $HOME")
		Read[corev1.Secret](t, c, cluster.Namespace, raytest.DemoCA)
		out, _ := c.Run(t, "ray", "credentials", "demo", "-n", cluster.Namespace, "--dir", dir)
		Must(t, Contains(out, "read the token"))
		token := &corev1.Secret{StringData: map[string]string{"auth_token": "s3cret"}}
		token.Namespace, token.Name = cluster.Namespace, "demo"
		Must(t, c.Create(t.Context(), token))
		out, err := c.Run(t, "ray", "credentials", "demo", "-n", cluster.Namespace, "--dir", dir, "--lifetime", "1h")
		Must(t, err)
		seen, err := exec.CommandContext(t.Context(), "sh", "-c", out+`cat "$RAY_AUTH_TOKEN_PATH"; stat -c ' %a' "$RAY_AUTH_TOKEN_PATH" "$RAY_TLS_SERVER_KEY"`).Output()
		leaf, leafErr := tls.LoadX509KeyPair(filepath.Join(dir, "client.crt"), filepath.Join(dir, "client.key"))
		Must(t, errors.Join(err, leafErr, Want("what a shell sees", string(seen), "s3cret 600\n 600\n")))
		Must(t, Want("whether it expires within the hour", time.Until(leaf.Leaf.NotAfter) <= time.Hour, true))
	})

	t.Run("admission warns if a Secret already has the name of the token", func(t *testing.T) {
		theirs := &corev1.Secret{StringData: map[string]string{"password": "theirs"}}
		theirs.Namespace, theirs.Name = c.Namespace(t), "demo"
		Must(t, c.Create(t.Context(), theirs))
		_, heard := raytest.CreateCluster(t, c, theirs.Namespace)
		_, quiet := raytest.CreateCluster(t, c, c.Namespace(t))
		Must(t, errors.Join(Contains(heard, "Secret demo has no key auth_token"), Want("the warnings without it", quiet, "")))
	})

	t.Run("a dry run makes nothing", func(t *testing.T) {
		dryRun := Example(t, "ray.yaml", c.Namespace(t))[0]
		Must(t, c.Create(t.Context(), dryRun, client.DryRunAll))
		Read[corev1.Secret](t, c, fresh(t).Namespace, raytest.DemoCA)
		Must(t, Refused(c.Get(t.Context(), client.ObjectKey{Namespace: dryRun.GetNamespace(), Name: raytest.DemoCA}, &corev1.Secret{}), "not found"))
	})

	t.Run("no update sheds the protection, or leaves the pods unable to follow", func(t *testing.T) {
		cluster := fresh(t)
		for field, value := range map[string]string{
			"managedBy": `"kueue.x-k8s.io/multikueue"`, "networkPolicy": "{}", "rayVersion": `"2.50.0"`, "headGroupSpec/headService": `{"metadata":{"name":"other"}}`,
		} {
			Must(t, Refused(jsonPatch(t, c, cluster, `[{"op":"add","path":"/spec/`+field+`","value":`+value+`}]`), "spec."+strings.ReplaceAll(field, "/", ".")))
		}
		parked := Example(t, "ray.yaml", c.Namespace(t))[0]
		Must(t, unstructured.SetNestedField(parked.Object, "kueue.x-k8s.io/multikueue", "spec", "managedBy"))
		c.ApplyAll(t, parked)
		Must(t, Refused(jsonPatch(t, c, Read[rayv1.RayCluster](t, c, parked.GetNamespace(), "demo"), `[{"op":"remove","path":"/spec/managedBy"}]`), "spec.managedBy"))
	})

	t.Run("a malformed cluster gets a field error", func(t *testing.T) {
		Must(t, Refused(jsonPatch(t, c, fresh(t), `[{"op":"replace","path":"/spec/workerGroupSpecs/0/template/spec/containers","value":[]}]`),
			"spec.workerGroupSpecs[0].template.spec.containers", "Required"))
	})

	t.Run("while keelson is down a cluster can be scaled, suspended and deleted, but not made or opened up", func(t *testing.T) {
		cluster := fresh(t)
		Must(t, keelson.Stop())
		cluster.Status.Head.PodName = "head"
		Must(t, c.Status().Update(t.Context(), cluster))
		Must(t, jsonPatch(t, c, cluster, `[{"op":"replace","path":"/spec/workerGroupSpecs/0/replicas","value":3}]`))
		Must(t, jsonPatch(t, c, cluster, `[{"op":"add","path":"/spec/suspend","value":true},{"op":"add","path":"/metadata/finalizers","value":["example.com/queue"]},`+
			`{"op":"add","path":"/spec/workerGroupSpecs/0/template/spec/nodeSelector","value":{"pool":"a"}}]`))
		for _, path := range []string{"/spec/authOptions", "/metadata/annotations", "/spec/workerGroupSpecs/0/template/spec/containers/0/env"} {
			Must(t, Refused(jsonPatch(t, c, cluster.DeepCopy(), `[{"op":"remove","path":"`+path+`"}]`), "failed calling webhook"))
		}
		Must(t, Refused(c.Create(t.Context(), Example(t, "ray.yaml", c.Namespace(t))[0]), "failed calling webhook"))
		Must(t, c.Delete(t.Context(), cluster))
		Must(t, jsonPatch(t, c, cluster, `[{"op":"remove","path":"/metadata/finalizers"}]`))
	})
}
