package crd

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/health"
	"github.com/keelson-io/keelson/modules/platform/informers"
)

// How soon to ask again while discovery and the list of CRDs disagree.
const (
	firstRetry   = 50 * time.Millisecond
	longestRetry = 30 * time.Second
)

// failureCheck is how often to ask whether a kind is still served, while its informer fails.
const failureCheck = 5 * time.Second

// builtInCheck is how often to ask whether an API of Kubernetes' own has been switched on.
const builtInCheck = time.Minute

// Kind is a custom kind whose informer runs while its CRD is installed.
type Kind struct {
	registry    *Registry
	resource    schema.GroupVersionResource
	object      client.Object
	log         logr.Logger
	undecodable *undecodableObjects
	// known becomes true when it is first known whether the CRD is installed.
	known atomic.Bool

	mu            sync.Mutex
	informer      toolscache.SharedIndexInformer // nil while the CRD is absent
	failure       error                          // why it is not known whether the CRD is served
	handlers      []toolscache.ResourceEventHandler
	registrations []toolscache.ResourceEventHandlerRegistration
	onInstall     []func()
}

func (k *Kind) name() string { return k.resource.GroupResource().String() }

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
	if err != nil {
		return err
	}
	k.registrations = append(k.registrations, registration)
	return nil
}

// Installed reports whether the cache serves the kind.
func (k *Kind) Installed() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.informer != nil
}

// Synced reports whether the CRD is known to be absent, or every subscriber has seen its objects.
func (k *Kind) Synced() bool {
	if !k.known.Load() {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return !slices.ContainsFunc(k.registrations, func(r toolscache.ResourceEventHandlerRegistration) bool { return !r.HasSynced() })
}

// Get reads one object from the cache. It is not found while the CRD is absent.
func (k *Kind) Get(ctx context.Context, key client.ObjectKey, into client.Object) (found bool, err error) {
	if !k.Installed() {
		return false, nil
	}
	err = k.registry.cache.Get(ctx, key, into)
	return err == nil, client.IgnoreNotFound(err)
}

func (k *Kind) health() health.State {
	var state health.State
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.failure != nil {
		state.Problems = []string{fmt.Sprintf("cannot follow the kind %s: %v", k.name(), k.failure)}
	}
	return state
}

// follow starts and stops the informer as the CRD comes and goes.
func (k *Kind) follow(ctx context.Context) error {
	changed := make(chan struct{}, 1)
	definitions, err := k.watchDefinition(ctx, changed)
	if err != nil || !toolscache.WaitForCacheSync(ctx.Done(), definitions.HasSynced) {
		return err
	}
	pause := firstRetry
	for ctx.Err() == nil {
		_, defined, _ := definitions.GetStore().GetByKey(k.name())
		served, err := k.sync(ctx, defined)
		k.recordSync(err)

		// Discovery lists a new CRD a moment after it is stored.
		var retry <-chan time.Time
		if err != nil || served != defined {
			retry = time.After(pause)
			pause = min(2*pause, longestRetry)
		}
		if k.awaitChange(ctx, changed, retry) {
			pause = firstRetry
		}
	}
	return nil
}

// followBuiltIn can only ask now and then, as nothing announces that an API has been switched on.
func (k *Kind) followBuiltIn(ctx context.Context) error {
	for ctx.Err() == nil {
		served, err := k.registry.cache.Serves(k.object)
		switch {
		case err != nil:
		case served:
			err = k.startInformer(ctx)
		default:
			err = k.stopInformer(ctx)
		}
		k.recordSync(err)
		pause := builtInCheck
		if err != nil {
			pause = time.Second
		}
		k.awaitChange(ctx, nil, time.After(pause))
	}
	return nil
}

// awaitChange returns when it is time to ask again whether the kind is served, and reports whether the CRD has changed.
func (k *Kind) awaitChange(ctx context.Context, changed <-chan struct{}, retry <-chan time.Time) bool {
	for {
		select {
		case <-changed:
			return true
		case <-ctx.Done():
			return false
		case <-retry:
			return false
		case <-time.After(failureCheck):
			// The CRD may have stopped serving our version just after discovery was asked.
			if k.registry.cache.IsFailing(k.object) {
				return false
			}
		}
	}
}

func (k *Kind) recordSync(err error) {
	if err == nil {
		k.known.Store(true)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.failure = err
}

func (k *Kind) watchDefinition(ctx context.Context, changed chan<- struct{}) (toolscache.SharedIndexInformer, error) {
	definitions, err := k.registry.cache.Informer(ctx, informers.CRDMetadata())
	if err != nil {
		return nil, fmt.Errorf("watch CRDs: %w", err)
	}
	notify := func(crd *metav1.PartialObjectMetadata) {
		if crd.Name != k.name() {
			return
		}
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	_, err = definitions.AddEventHandler(informers.Handler(notify, notify))
	return definitions, err
}

// sync starts or stops the informer, and reports whether the kind is served.
func (k *Kind) sync(ctx context.Context, defined bool) (served bool, err error) {
	if defined {
		served, err = k.registry.cache.Serves(k.object)
		if err != nil {
			return false, err
		}
	}
	installed := k.registry.installed.WithLabelValues(k.name())
	if !served {
		k.log.Info("Waiting for the CRD", "version", k.resource.Version)
		installed.Set(0)
		return false, k.stopInformer(ctx)
	}
	installed.Set(1)
	return true, k.startInformer(ctx)
}

func (k *Kind) startInformer(ctx context.Context) error {
	if k.Installed() {
		return nil
	}
	// This may ask the API server, so it is done before the lock is taken. Only follow sets the informer.
	informer, err := k.registry.cache.Informer(ctx, k.object)
	if err != nil {
		return err
	}
	k.log.Info("Watching the kind's objects")
	k.mu.Lock()
	defer k.mu.Unlock()
	k.informer = informer
	for _, handler := range k.handlers {
		if err := k.register(handler); err != nil {
			return err
		}
	}
	for _, notify := range k.onInstall {
		go notify()
	}
	return nil
}

func (k *Kind) stopInformer(ctx context.Context) error {
	k.mu.Lock()
	informer := k.informer
	handlers := k.handlers
	k.informer = nil
	k.registrations = nil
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
	return k.registry.cache.RemoveInformer(ctx, k.object)
}
