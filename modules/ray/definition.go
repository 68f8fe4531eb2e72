package ray

import (
	"context"
	"fmt"
	"sync/atomic"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// crdFields says which fields KubeRay's CRD keeps. Admission cannot see
// that: the API server drops unknown fields only after the last webhook.
type crdFields struct {
	// KubeRay has authOptions from 1.5.1, and its secretName from 1.6.
	authOptions, secretName bool
}

// definition reads KubeRay's CRD.
type definition struct {
	cache, live client.Reader
	last        atomic.Pointer[crdReading]
}

type crdReading struct {
	resourceVersion string
	fields          crdFields
}

// crdFields reads the CRD, which is large, only when it has changed.
func (d *definition) crdFields(ctx context.Context) (crdFields, error) {
	key, cached := client.ObjectKey{Name: "rayclusters.ray.io"}, &metav1.PartialObjectMetadata{}
	cached.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	if last := d.last.Load(); last != nil && d.cache.Get(ctx, key, cached) == nil && cached.ResourceVersion == last.resourceVersion {
		return last.fields, nil
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := d.live.Get(ctx, key, crd); err != nil {
		return crdFields{}, fmt.Errorf("read KubeRay's CRD: %w", err)
	}
	var fields crdFields
	for _, v := range crd.Spec.Versions {
		if v.Storage && v.Schema != nil && v.Schema.OpenAPIV3Schema != nil {
			var options apiextensionsv1.JSONSchemaProps
			options, fields.authOptions = v.Schema.OpenAPIV3Schema.Properties["spec"].Properties["authOptions"]
			_, fields.secretName = options.Properties["secretName"]
		}
	}
	d.last.Store(&crdReading{crd.ResourceVersion, fields})
	return fields, nil
}
