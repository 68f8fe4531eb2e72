package kubescheduler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubeinformers "k8s.io/client-go/informers"
	"k8s.io/client-go/informers/apps"
	"k8s.io/client-go/informers/core"
	"k8s.io/client-go/informers/internalinterfaces"
	"k8s.io/client-go/informers/policy"
	"k8s.io/client-go/informers/resource"
	"k8s.io/client-go/informers/scheduling"
	"k8s.io/client-go/informers/storage"
	"k8s.io/client-go/kubernetes"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/scheduler/gangs"
)

// InformerSource returns the shared informer of a kind.
type InformerSource func(client.Object) (toolscache.SharedIndexInformer, error)

// sharedInformers gives kube-scheduler the daemon's informers in place of its own.
type sharedInformers struct {
	// SharedInformerFactory is embedded for the many API groups that kube-scheduler does not use. It is never run.
	kubeinformers.SharedInformerFactory
	source InformerSource
	gangs  *gangs.Registry

	// built is closed once the scheduler may be given events. Until then, New is still replacing some of its parts.
	built chan struct{}

	mu     sync.Mutex
	synced map[reflect.Type]toolscache.InformerSynced
	// err collects what InformerFor has no way to return.
	err error
}

func newSharedInformers(kube kubernetes.Interface, source InformerSource, registry *gangs.Registry) *sharedInformers {
	return &sharedInformers{
		SharedInformerFactory: kubeinformers.NewSharedInformerFactory(kube, 0),
		source:                source,
		gangs:                 registry,
		built:                 make(chan struct{}),
		synced:                map[reflect.Type]toolscache.InformerSynced{},
	}
}

func (f *sharedInformers) InformerFor(obj runtime.Object, own internalinterfaces.NewInformerFunc) toolscache.SharedIndexInformer {
	if _, isGroup := obj.(*schedulingv1beta1.PodGroup); isGroup {
		return newPresentedGroups(f.gangs)
	}
	informer, err := f.source(obj.(client.Object))
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		f.err = errors.Join(f.err, err)
		return own(nil, 0) // never run, since check fails
	}
	f.synced[reflect.TypeOf(obj)] = informer.HasSynced
	informer = heldBack{SharedIndexInformer: informer, until: f.built}
	if _, isPod := obj.(*corev1.Pod); isPod {
		return presentedPods{SharedIndexInformer: informer, registry: f.gangs}
	}
	return informers.SplitReplacements{SharedIndexInformer: informer}
}

// release lets the events through.
func (f *sharedInformers) release() { close(f.built) }

// heldBack is an informer whose handlers wait for a channel to be closed.
type heldBack struct {
	toolscache.SharedIndexInformer
	until <-chan struct{}
}

func (h heldBack) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return h.SharedIndexInformer.AddEventHandler(heldBackHandler{ResourceEventHandler: handler, until: h.until})
}

// heldBackHandler need not hold back the other events, as a handler hears of each object's addition first.
type heldBackHandler struct {
	toolscache.ResourceEventHandler
	until <-chan struct{}
}

func (h heldBackHandler) OnAdd(obj any, inInitialList bool) {
	<-h.until
	h.ResourceEventHandler.OnAdd(obj, inInitialList)
}

// check fails if kube-scheduler has been given an informer that will stay empty.
func (f *sharedInformers) check() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil {
		return f.err
	}
	// The embedded factory names only the informers that it has started. These stop at once.
	stopped := make(chan struct{})
	close(stopped)
	f.Start(stopped)
	if own := f.WaitForCacheSync(stopped); len(own) > 0 {
		return fmt.Errorf("kube-scheduler reads %v, whose API group sharedInformers must override", slices.Collect(maps.Keys(own)))
	}
	return nil
}

func (f *sharedInformers) waitForSync(ctx context.Context) bool {
	f.mu.Lock()
	synced := slices.Collect(maps.Values(f.synced))
	f.mu.Unlock()
	return toolscache.WaitForCacheSync(ctx.Done(), synced...)
}

func (f *sharedInformers) Apps() apps.Interface     { return apps.New(f, metav1.NamespaceAll, nil) }
func (f *sharedInformers) Core() core.Interface     { return core.New(f, metav1.NamespaceAll, nil) }
func (f *sharedInformers) Policy() policy.Interface { return policy.New(f, metav1.NamespaceAll, nil) }
func (f *sharedInformers) Storage() storage.Interface {
	return storage.New(f, metav1.NamespaceAll, nil)
}

func (f *sharedInformers) Resource() resource.Interface {
	return resource.New(f, metav1.NamespaceAll, nil)
}

func (f *sharedInformers) Scheduling() scheduling.Interface {
	return scheduling.New(f, metav1.NamespaceAll, nil)
}
