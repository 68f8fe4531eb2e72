package informers

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

const (
	syncPoll = 20 * time.Millisecond
	// electionDelay bounds how long one slow informer keeps the replica, and so every module, from leading.
	electionDelay = 20 * time.Second
)

// Shared is controller-runtime's cache, changed so that an informer that fails affects only those who read from it.
type Shared struct {
	cache.Cache
	needs []Needs
	pods  *PodTrimmer

	scheme     *runtime.Scheme
	mapper     meta.RESTMapper
	discovery  discovery.ServerResourcesInterface
	restConfig *rest.Config
	httpClient *http.Client

	mu       sync.RWMutex
	statuses map[kindKey]*status
}

// kindKey identifies an informer. A kind can have one for whole objects and one for metadata.
type kindKey struct {
	gvk          schema.GroupVersionKind
	metadataOnly bool
}

// NewShared returns a cache that holds what the modules need. The options are those that the manager passes to NewCache.
func NewShared(restConfig *rest.Config, options cache.Options, needs []Needs) (*Shared, error) {
	s := &Shared{
		needs:      needs,
		pods:       &PodTrimmer{},
		scheme:     options.Scheme,
		mapper:     options.Mapper,
		restConfig: restConfig,
		httpClient: options.HTTPClient,
		statuses:   map[kindKey]*status{},
	}
	for _, n := range needs {
		if n.UntrimmedPod != nil {
			s.pods.whole = append(s.pods.whole, n.UntrimmedPod)
		}
	}
	options.DefaultTransform = s.trim
	options.NewInformer = s.newInformer
	// A stray read must not open a watch that no module asked for.
	options.ReaderFailOnMissingInformer = true
	var err error
	s.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(restConfig, options.HTTPClient)
	if err != nil {
		return nil, err
	}
	s.Cache, err = cache.New(restConfig, options)
	return s, err
}

func (s *Shared) trim(obj any) (any, error) {
	switch typed := obj.(type) {
	case *corev1.Pod:
		s.pods.Trim(typed)
	case *metav1.PartialObjectMetadata:
		// kubectl keeps a copy of the whole object here, and we watch metadata so as not to hold that.
		delete(typed.Annotations, corev1.LastAppliedConfigAnnotation)
	}
	if o, ok := obj.(metav1.Object); ok && o.GetManagedFields() != nil {
		o.SetManagedFields(nil)
	}
	return obj, nil
}

func (s *Shared) newInformer(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	key := s.keyOf(kind)
	st := &status{kind: key.gvk.Kind, created: time.Now()}
	informer := toolscache.NewSharedIndexInformer(st.observe(s.sourceFor(kind, source)), kind, resync, indexers)
	st.hasSynced = informer.HasSynced

	s.mu.Lock()
	defer s.mu.Unlock()
	s.statuses[key] = st
	return informer
}

// keyOf takes an object or a list. For a type that the scheme lacks, the key matches no informer.
func (s *Shared) keyOf(obj runtime.Object) kindKey {
	gvk, _ := apiutil.GVKForObject(obj, s.scheme)
	if _, isList := obj.(client.ObjectList); isList {
		gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	}
	switch obj.(type) {
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		return kindKey{gvk: gvk, metadataOnly: true}
	default:
		return kindKey{gvk: gvk}
	}
}

// statusOf is nil while the kind has no informer.
func (s *Shared) statusOf(key kindKey) *status {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.statuses[key]
}

// Informer returns the informer of a kind, and starts it if need be. It does not wait for it to sync.
func (s *Shared) Informer(ctx context.Context, kind client.Object) (toolscache.SharedIndexInformer, error) {
	informer, err := s.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	// It is this type unless the cache is split by namespace, and ours is not.
	return informer.(toolscache.SharedIndexInformer), nil
}

// RemoveInformer implements cache.Informers.
func (s *Shared) RemoveInformer(ctx context.Context, kind client.Object) error {
	s.mu.Lock()
	delete(s.statuses, s.keyOf(kind))
	s.mu.Unlock()
	return s.Cache.RemoveInformer(ctx, kind)
}

// WaitForCacheSync waits until each informer so far has synced or has a problem. The manager calls it before
// it stands for election, so that a replica which has only just started leaves the Lease to one that is warm.
func (s *Shared) WaitForCacheSync(ctx context.Context) bool {
	_ = wait.PollUntilContextTimeout(ctx, syncPoll, electionDelay, true, func(context.Context) (bool, error) {
		s.mu.RLock()
		all := slices.Collect(maps.Values(s.statuses))
		s.mu.RUnlock()
		return !slices.ContainsFunc(all, (*status).loading), nil
	})
	return ctx.Err() == nil
}

// Get implements client.Reader. It fails while the kind's informer does, because the cache is then out of date.
func (s *Shared) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	if err := s.awaitCurrent(ctx, into); err != nil {
		return err
	}
	return s.Cache.Get(ctx, key, into, options...)
}

// List implements client.Reader, and fails when Get would.
func (s *Shared) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	if err := s.awaitCurrent(ctx, into); err != nil {
		return err
	}
	return s.Cache.List(ctx, into, options...)
}

// ListLastKnown lists even while the informer fails, and lists nothing before it has synced. It is for
// finding the objects that an event affects: these stay queued until they can be read, where the event would be lost.
func (s *Shared) ListLastKnown(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	if st := s.statusOf(s.keyOf(into)); st == nil || !st.isSynced() {
		return nil
	}
	return s.Cache.List(ctx, into, options...)
}

// IsFailing reports whether the kind has an informer, and that has a problem.
func (s *Shared) IsFailing(kind client.Object) bool {
	st := s.statusOf(s.keyOf(kind))
	return st != nil && st.problem() != nil
}

// Serves asks the API server whether it serves a kind.
func (s *Shared) Serves(kind client.Object) (bool, error) {
	gvk := s.keyOf(kind).gvk
	list, err := s.discovery.ServerResourcesForGroupVersion(gvk.GroupVersion().String())
	if err != nil {
		return false, client.IgnoreNotFound(err)
	}
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Kind == gvk.Kind }), nil
}

func (s *Shared) awaitCurrent(ctx context.Context, kind runtime.Object) error {
	key := s.keyOf(kind)
	for {
		st := s.statusOf(key)
		if st == nil {
			return &cache.ErrResourceNotCached{GVK: key.gvk}
		}
		if !st.loading() {
			return st.problem()
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(syncPoll):
		}
	}
}
