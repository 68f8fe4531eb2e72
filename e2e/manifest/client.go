package manifest

import (
	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	routev1 "github.com/openshift/api/route/v1"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

// NewClient returns a client that knows every kind that keelson works with.
func NewClient(cfg *rest.Config) (client.WithWatch, error) {
	all := runtime.NewScheme()
	types := runtime.NewSchemeBuilder(
		scheme.AddToScheme,
		nrt.AddToScheme,
		katalyst.AddToScheme,
		rayv1.AddToScheme,
		routev1.Install,
		v1alpha1.AddToScheme,
	)
	if err := types.AddToScheme(all); err != nil {
		return nil, err
	}
	return client.NewWithWatch(cfg, client.Options{Scheme: all})
}
