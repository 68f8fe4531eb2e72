package sandbox

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/deploy"
	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	"github.com/keelson-io/keelson/modules/platform/self"
)

// peerCRDs are generated from the Go types of the projects that keelson works with.
//
//go:embed crds
var peerCRDs embed.FS

// install applies the CRDs and the manifest. It returns keelson's Deployment, unless there is no manifest.
func (s *sandbox) install(ctx context.Context, c client.Client) (deployment *appsv1.Deployment, _ error) {
	objects, err := manifest.Parse(s.Manifest)
	if err != nil {
		return nil, err
	}
	if s.CRDs {
		if err := s.installCRDs(ctx, c); err != nil {
			return nil, err
		}
	}
	if s.Manifest == nil {
		return nil, nil
	}
	for _, obj := range objects {
		if err := s.adapt(obj); err != nil {
			return nil, fmt.Errorf("%s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
		if err := manifest.Apply(ctx, c, obj); err != nil {
			return nil, err
		}
		if obj.GetKind() == "Deployment" {
			deployment = &appsv1.Deployment{}
			if err := c.Get(ctx, client.ObjectKeyFromObject(obj), deployment); err != nil {
				return nil, err
			}
		}
	}
	if deployment == nil {
		return nil, errors.New("the manifest has no Deployment")
	}
	return deployment, nil
}

// adapt puts the user's configuration, if any, in the manifest's ConfigMap. It scales
// the Deployment to zero, so that keelson needs no node and takes no room on one.
func (s *sandbox) adapt(obj *unstructured.Unstructured) error {
	switch {
	case obj.GetKind() == "Deployment":
		return unstructured.SetNestedField(obj.Object, int64(0), "spec", "replicas")
	case obj.GetKind() == "ConfigMap" && obj.GetName() == self.Name && s.Config != nil:
		cfg := s.Config.DeepCopy()
		cfg.Object["namespace"] = obj.GetNamespace()
		text, err := yaml.Marshal(cfg)
		if err != nil {
			return err
		}
		return unstructured.SetNestedField(obj.Object, string(text), "data", "config.yaml")
	default:
		return nil
	}
}

// installCRDs installs the CRDs of other projects. It installs keelson's own only if the sandbox installs keelson.
func (s *sandbox) installCRDs(ctx context.Context, c client.Client) error {
	sources := []fs.FS{peerCRDs}
	if s.Manifest != nil {
		sources = append(sources, deploy.Files)
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, files := range sources {
		crds, err := manifest.Read(files, "crds/*.yaml")
		if err != nil {
			return err
		}
		for _, crd := range crds {
			group.Go(func() error { return manifest.InstallCRD(ctx, c, crd) })
		}
	}
	return group.Wait()
}

// standInForPods runs replicas from the Deployment's template, for as long as the Deployment exists.
func (s *sandbox) standInForPods(ctx context.Context, c client.Client, deployment *appsv1.Deployment) error {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: deployment.Namespace, Name: deployment.Name},
		Spec:       deployment.Spec.Template.Spec,
	}
	launch, err := s.replicas.prepare(ctx, pod, filepath.Join(s.Dir, daemon.Kubeconfig))
	if err != nil {
		return err
	}
	if err := launch.Save(s.Dir); err != nil {
		return err
	}
	if s.Replicas == 0 {
		return nil
	}
	for i := range s.Replicas {
		stop, err := s.replicas.start(fmt.Sprint("keelson-", i), launch, 0)
		if err != nil {
			return err
		}
		go func() {
			defer stop()
			deployments := s.services.Load().deployments.Deployments(pod.Namespace)
			for pause(ctx, 250*time.Millisecond) {
				if _, err := deployments.Get(pod.Name); apierrors.IsNotFound(err) {
					return
				}
			}
		}()
	}
	// The Lease has the Deployment's name, and exists once a replica leads.
	return await(ctx, func(ctx context.Context) error {
		return c.Get(ctx, client.ObjectKeyFromObject(pod), &coordinationv1.Lease{})
	})
}
