package scheduler

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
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
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/keelson-io/keelson/modules/platform"
)

// sharedInformers gives kube-scheduler the manager's informers in place of its own.
type sharedInformers struct {
	informers.SharedInformerFactory
	get func(client.Object) (toolscache.SharedIndexInformer, error)
	// synced covers only the scheduler's informers: another module's must not hold it up.
	synced map[reflect.Type]toolscache.InformerSynced
	mu     sync.Mutex
	// err collects what InformerFor has no way to return.
	err error
}

func newSharedInformers(ctx context.Context, mgr manager.Manager, kube kubernetes.Interface) *sharedInformers {
	return &sharedInformers{
		SharedInformerFactory: informers.NewSharedInformerFactory(kube, 0),
		synced:                map[reflect.Type]toolscache.InformerSynced{},
		get: func(obj client.Object) (toolscache.SharedIndexInformer, error) {
			return platform.Informer(ctx, mgr, obj)
		},
	}
}

func (f *sharedInformers) InformerFor(obj runtime.Object, own internalinterfaces.NewInformerFunc) toolscache.SharedIndexInformer {
	informer, err := f.get(obj.(client.Object))
	if err != nil {
		f.err = errors.Join(f.err, err)
		return f.SharedInformerFactory.InformerFor(obj, own) // never started
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.synced[reflect.TypeOf(obj)] = informer.HasSynced
	return platform.SplitReplacements{SharedIndexInformer: informer}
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
