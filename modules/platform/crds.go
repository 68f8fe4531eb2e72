package platform

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// CRDs follows the custom kinds that modules use, which may come and go.
type CRDs struct {
	mgr       manager.Manager
	discovery discovery.DiscoveryInterface
	installed *prometheus.GaugeVec
	kinds     map[schema.GroupVersionResource]*Kind
}

func newCRDs(mgr manager.Manager, metrics prometheus.Registerer) (*CRDs, error) {
	disco, err := discovery.NewDiscoveryClientForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	return &CRDs{
		mgr: mgr, discovery: disco, kinds: map[schema.GroupVersionResource]*Kind{},
		installed: promauto.With(metrics).NewGaugeVec(prometheus.GaugeOpts{
			Name: "keelson_crd_installed", Help: "1 if a CRD that a module uses is installed, 0 while it is awaited.",
		}, []string{"crd"}),
	}, err
}

// Kind declares a custom kind. Call it before the manager starts.
func (c *CRDs) Kind(resource schema.GroupVersionResource, obj client.Object) (*Kind, error) {
	if kind := c.kinds[resource]; kind != nil {
		return kind, nil
	}
	kind := &Kind{
		crds: c, resource: resource, obj: obj,
		log:     c.mgr.GetLogger().WithValues("crd", resource.GroupResource().String()),
		changed: make(chan struct{}, 1), settled: make(chan struct{}),
	}
	c.kinds[resource] = kind
	return kind, c.mgr.Add(EveryReplica(kind.follow))
}

// Kind is a custom kind whose informer runs while its CRD is installed.
type Kind struct {
	crds     *CRDs
	resource schema.GroupVersionResource
	obj      client.Object
	log      logr.Logger
	changed  chan struct{}
	settled  chan struct{}

	mu            sync.Mutex
	informer      toolscache.SharedIndexInformer // nil while the CRD is absent
	handlers      []toolscache.ResourceEventHandler
	registrations []toolscache.ResourceEventHandlerRegistration
	onInstall     []func()
}

// Subscribe sends the kind's events to handler, now and whenever the CRD returns.
func (k *Kind) Subscribe(handler toolscache.ResourceEventHandler) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.handlers = append(k.handlers, handler)
	if k.informer == nil {
		return nil
	}
	return k.register(handler)
}

func (k *Kind) register(handler toolscache.ResourceEventHandler) error {
	registration, err := k.informer.AddEventHandler(handler)
	if err == nil {
		k.registrations = append(k.registrations, registration)
	}
	return err
}

// Installed reports whether the cache serves the kind.
func (k *Kind) Installed() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.informer != nil
}

// Synced reports whether the CRD is known to be absent, or every subscriber has
// seen its objects.
func (k *Kind) Synced() bool {
	select {
	case <-k.settled:
	default:
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return !slices.ContainsFunc(k.registrations, func(r toolscache.ResourceEventHandlerRegistration) bool { return !r.HasSynced() })
}

func (k *Kind) follow(ctx context.Context) error {
	definitions, err := k.watchDefinition(ctx)
	if err != nil || !toolscache.WaitForCacheSync(ctx.Done(), definitions.HasSynced) {
		return err
	}
	name := k.resource.GroupResource().String()
	settle := sync.OnceFunc(func() { close(k.settled) })
	for pause := 50 * time.Millisecond; ; {
		_, defined, _ := definitions.GetStore().GetByKey(name)
		var retry <-chan time.Time
		served, err := k.sync(ctx, defined)
		if err != nil && ctx.Err() == nil {
			k.log.Error(err, "Cannot follow the CRD; trying again")
		}
		// Discovery lists a new CRD a moment after it is stored.
		if err != nil || served != defined {
			retry, pause = time.After(pause), min(2*pause, 30*time.Second)
		}
		if err == nil {
			settle()
		}
		select {
		case <-ctx.Done():
			return nil
		case <-k.changed:
			pause = 50 * time.Millisecond
		case <-retry:
		}
	}
}

func (k *Kind) watchDefinition(ctx context.Context) (toolscache.SharedIndexInformer, error) {
	definitions, err := Informer(ctx, k.crds.mgr, &metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
	})
	if err != nil {
		return nil, fmt.Errorf("watch CRDs: %w", err)
	}
	notify := func(crd *metav1.PartialObjectMetadata) {
		if crd.Name == k.resource.GroupResource().String() {
			select {
			case k.changed <- struct{}{}:
			default:
			}
		}
	}
	_, err = definitions.AddEventHandler(Handler(notify, notify))
	return definitions, err
}

// sync attaches or detaches the informer, and reports whether the kind is served.
func (k *Kind) sync(ctx context.Context, defined bool) (served bool, err error) {
	if defined {
		list, err := k.crds.discovery.ServerResourcesForGroupVersion(k.resource.GroupVersion().String())
		if err != nil && !apierrors.IsNotFound(err) {
			return false, err
		}
		served = err == nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == k.resource.Resource })
	}
	installed := k.crds.installed.WithLabelValues(k.resource.GroupResource().String())
	if !served {
		k.log.Info("Waiting for the CRD", "version", k.resource.Version)
		installed.Set(0)
		return false, k.detach(ctx)
	}
	installed.Set(1)
	return true, k.attach(ctx)
}

func (k *Kind) attach(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.informer != nil {
		return nil
	}
	informer, err := Informer(ctx, k.crds.mgr, k.obj)
	if err != nil {
		return err
	}
	k.log.Info("Watching the CRD's objects")
	k.informer = informer
	for _, handler := range k.handlers {
		err = errors.Join(err, k.register(handler))
	}
	for _, notify := range k.onInstall {
		go notify()
	}
	return err
}

func (k *Kind) detach(ctx context.Context) error {
	k.mu.Lock()
	informer, handlers := k.informer, k.handlers
	k.informer, k.registrations = nil, nil
	k.mu.Unlock()
	if informer == nil {
		return nil
	}
	// The objects went with their CRD, and the watch may not have said so yet.
	for _, obj := range informer.GetStore().List() {
		for _, handler := range handlers {
			handler.OnDelete(obj)
		}
	}
	return k.crds.mgr.GetCache().RemoveInformer(ctx, k.obj)
}
