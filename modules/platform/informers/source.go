package informers

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/keelson-io/keelson/modules/platform/lenient"
)

// sourceFor returns what the informer of a kind lists and watches, given the source that controller-runtime would use.
func (s *Shared) sourceFor(kind runtime.Object, usual toolscache.ListerWatcher) toolscache.ListerWatcherWithContext {
	source := toolscache.ToListerWatcherWithContext(usual)
	if key := s.keyOf(kind); !key.metadataOnly && lenient.IsCustom(key.gvk) {
		source = s.lenientSource(key.gvk)
	}
	// cache.Options.ByObject could filter too, but it keeps the daemon from starting if the cluster lacks one of its kinds.
	if _, isPod := kind.(*corev1.Pod); isPod {
		return s.pods.paged(filtered(source, func(options *metav1.ListOptions) { options.FieldSelector = UnfinishedPods().String() }))
	}
	if onlyOwned(s.needs, kind) {
		return filtered(source, func(options *metav1.ListOptions) { options.LabelSelector = ManagedLabel + "=true" })
	}
	return source
}

func filtered(source toolscache.ListerWatcherWithContext, filter func(*metav1.ListOptions)) *toolscache.ListWatch {
	return &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			filter(&options)
			return source.ListWithContext(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			filter(&options)
			return source.WatchWithContext(ctx, options)
		},
	}
}

// lenientSource lists and watches a custom kind so that an object that cannot be decoded stops nothing.
func (s *Shared) lenientSource(gvk schema.GroupVersionKind) *toolscache.ListWatch {
	mapping, err := s.mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return failing(err)
	}
	restConfig := rest.CopyConfig(s.restConfig)
	restConfig.APIPath = "/apis"
	restConfig.GroupVersion = new(gvk.GroupVersion())
	restConfig.NegotiatedSerializer = lenient.Serializer(s.scheme, gvk)
	restClient, err := rest.RESTClientForConfigAndClient(restConfig, s.httpClient)
	if err != nil {
		return failing(err)
	}
	return toolscache.NewFilteredListWatchFromClient(restClient, mapping.Resource.Resource, metav1.NamespaceAll, func(*metav1.ListOptions) {})
}

// failing carries an error to the informer, as cache.Options.NewInformer cannot return one.
func failing(err error) *toolscache.ListWatch {
	return &toolscache.ListWatch{
		ListWithContextFunc:  func(context.Context, metav1.ListOptions) (runtime.Object, error) { return nil, err },
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return nil, err },
	}
}
