// Package demo tours each module on deploy/examples. All that it prints of the
// cluster is read back from the API.
package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/deploy"
	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/sandbox/standin"
	"github.com/keelson-io/keelson/modules/lifecycle/settings"
)

// Config is the configuration that the tour needs.
func Config() ([]byte, error) { return deploy.Files.ReadFile("examples/config/keelson.yaml") }

// configuration is what the tour reads of keelson's.
type configuration struct {
	Modules struct {
		Scheduler, Shuffle, Ray struct{ Enabled bool }
		Lifecycle               struct {
			Enabled bool
			settings.Lifecycle
		}
	}
}

// tour stops at its first error: later steps do nothing.
type tour struct {
	client.Client
	out io.Writer
	err error
}

// Run narrates the tour of the modules that are on.
func Run(ctx context.Context, admin *rest.Config, effective *unstructured.Unstructured, out io.Writer) error {
	data, err := effective.MarshalJSON()
	if err != nil {
		return err
	}
	var cfg configuration
	if err := json.Unmarshal(data, &cfg); err != nil {
		return err
	}
	modules := cfg.Modules
	c, err := manifest.NewClient(admin)
	if err != nil {
		return err
	}
	t := &tour{Client: c, out: out}
	watches := func(selector string) bool {
		return modules.Lifecycle.Enabled && modules.Scheduler.Enabled && watchesExample(modules.Lifecycle.Lifecycle, selector)
	}
	for _, part := range []struct {
		module, claim string
		on            bool
		show          func(context.Context)
	}{
		{module: "scheduler", claim: "binds only what the kubelet will admit", on: modules.Scheduler.Enabled, show: t.scheduler},
		{module: "scheduler", claim: "starts a gang whole, or not at all", on: modules.Scheduler.Enabled, show: t.gang},
		{module: "shuffle", claim: "runs Uniffle, and drains a server before it goes", on: modules.Shuffle.Enabled, show: t.shuffle},
		{module: "lifecycle", claim: "acts when a node's GPU fails", on: watches("app=gpu-plugin"), show: t.gpuPlugin},
		{module: "lifecycle", claim: "acts when Katalyst's agent fails", on: watches("app=node-agent"), show: t.lifecycle},
		{module: "ray", claim: "secures a RayCluster that asks for nothing", on: modules.Ray.Enabled, show: t.ray},
	} {
		if !part.on {
			t.say("\n== %s: skipped, as the configuration does not set it up for the tour", part.module)
			continue
		}
		t.say("\n== %s: %s", part.module, part.claim)
		part.show(ctx)
		if t.err != nil {
			return fmt.Errorf("tour of %s: %w", part.module, t.err)
		}
	}
	return nil
}

func (t *tour) say(format string, args ...any) {
	if t.err == nil {
		_, t.err = fmt.Fprintf(t.out, format+"\n", args...)
	}
}

func (t *tour) do(step func() error) {
	if t.err == nil {
		t.err = step()
	}
}

func (t *tour) apply(ctx context.Context, example string) {
	t.say("Applying deploy/examples/%s", example)
	t.do(func() error {
		objects, err := manifest.Read(deploy.Files, "examples/"+example)
		if err != nil {
			return err
		}
		if err := standin.Hasten(objects); err != nil {
			return err
		}
		for _, obj := range objects {
			obj.SetNamespace(metav1.NamespaceDefault)
			if err := manifest.Apply(ctx, t, obj); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *tour) await(ctx context.Context, what string, done func() bool) {
	t.do(func() error {
		err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			return done(), t.err
		})
		if err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
		return nil
	})
}

// read reports whether the object exists.
func (t *tour) read(ctx context.Context, name string, into client.Object) (found bool) {
	t.do(func() error {
		err := t.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: name}, into)
		found = err == nil
		return client.IgnoreNotFound(err)
	})
	return found
}

func (t *tour) pods(ctx context.Context, app string) []corev1.Pod {
	var list corev1.PodList
	t.do(func() error { return t.List(ctx, &list, client.MatchingLabels{"app": app}) })
	return list.Items
}

func (t *tour) merge(ctx context.Context, obj client.Object, patch string) {
	t.do(func() error { return t.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(patch))) })
}

func count(pods []corev1.Pod, phase corev1.PodPhase) (n int) {
	for _, pod := range pods {
		if pod.Status.Phase == phase {
			n++
		}
	}
	return n
}
