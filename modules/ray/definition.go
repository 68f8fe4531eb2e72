package ray

import (
	"context"
	"fmt"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// definition knows whether KubeRay's CRD keeps authOptions. Admission cannot see
// that: the API server drops unknown fields only after the last webhook.
type definition struct {
	cache, live client.Reader

	mu      sync.Mutex
	version string
	keeps   bool
}

// keepsToken reads the CRD, which is large, only when it has changed.
func (d *definition) keepsToken(ctx context.Context) (bool, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	key, cached := client.ObjectKey{Name: "rayclusters.ray.io"}, &metav1.PartialObjectMetadata{}
	cached.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	if d.cache.Get(ctx, key, cached) == nil && cached.ResourceVersion == d.version {
		return d.keeps, nil
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := d.live.Get(ctx, key, crd); err != nil {
		return false, fmt.Errorf("read KubeRay's CRD: %w", err)
	}
	d.version, d.keeps = crd.ResourceVersion, slices.ContainsFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		if !v.Storage || v.Schema == nil || v.Schema.OpenAPIV3Schema == nil {
			return false
		}
		_, has := v.Schema.OpenAPIV3Schema.Properties["spec"].Properties["authOptions"]
		return has
	})
	return d.keeps, nil
}
