package lookup

import (
	"context"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/ray/profile"
)

// ClusterCRD is the name of KubeRay's RayCluster CRD.
const ClusterCRD = "rayclusters.ray.io"

// crdVersion is what one version of the CRD was found to have.
type crdVersion struct {
	resourceVersion string
	fields          profile.CRDFields
}

// CRDFields implements Interface. The CRD is large, so it is read again only when its cached metadata has changed.
func (c *Client) CRDFields(ctx context.Context) (profile.CRDFields, error) {
	key := client.ObjectKey{Name: ClusterCRD}
	if last := c.lastCRD.Load(); last != nil {
		cached := informers.CRDMetadata()
		if err := c.cache.Get(ctx, key, cached); err == nil && cached.ResourceVersion == last.resourceVersion {
			return last.fields, nil
		}
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := c.live.Get(ctx, key, crd); err != nil {
		return profile.CRDFields{}, fmt.Errorf("read KubeRay's CRD: %w", err)
	}
	fields := storedFields(crd)
	c.lastCRD.Store(&crdVersion{resourceVersion: crd.ResourceVersion, fields: fields})
	return fields, nil
}

// storedFields reads the schema of the version that the API server stores.
func storedFields(crd *apiextensionsv1.CustomResourceDefinition) profile.CRDFields {
	for _, version := range crd.Spec.Versions {
		if !version.Storage || version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
			continue
		}
		authOptions, hasAuthOptions := version.Schema.OpenAPIV3Schema.Properties["spec"].Properties["authOptions"]
		_, hasSecretName := authOptions.Properties["secretName"]
		return profile.CRDFields{AuthOptions: hasAuthOptions, SecretName: hasSecretName}
	}
	return profile.CRDFields{}
}
