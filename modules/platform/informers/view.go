package informers

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/health"
)

// View is the shared cache as one module uses it. The module's health is that of the informers that it has asked for.
type View struct {
	*Shared

	mu   sync.RWMutex
	used map[kindKey]*use
}

type use struct {
	kind client.Object
	// optional is for the kind of a CRD, whose informer comes and goes.
	optional bool
	// startErr is why the informer could not be made, which is usually that the cluster does not serve the kind.
	startErr error
}

// NewView returns a module's view. Run it on every replica.
func NewView(shared *Shared, module *health.Module) *View {
	v := &View{Shared: shared, used: map[kindKey]*use{}}
	module.AddSource(v.health)
	return v
}

// Watch starts the informers of kinds on every replica, and keeps trying those that the cluster does not serve.
//
// A controller alone starts its informers only once it leads, which would slow a failover. controller-runtime's
// EnableWarmup would start them too, but a follower's queue would then keep the name of every object that ever existed.
func (v *View) Watch(kinds ...client.Object) {
	for _, kind := range kinds {
		_, _ = v.Informer(context.Background(), kind) // the error is in the module's health
	}
}

// DependOn makes the informer of a kind count towards the module's health whenever there is one. It does not start it.
func (v *View) DependOn(kind client.Object) {
	v.record(&use{kind: kind, optional: true})
}

// Informer is Shared.Informer, for this module.
func (v *View) Informer(ctx context.Context, kind client.Object) (toolscache.SharedIndexInformer, error) {
	// controller-runtime looks for a missing kind while it holds the lock that all reads need, so do not make it look in vain.
	if lastErr := v.startErr(kind); lastErr != nil {
		if served, _ := v.Serves(kind); !served {
			return nil, lastErr
		}
	}
	informer, err := v.Shared.Informer(ctx, kind)
	v.record(&use{kind: kind, startErr: err})
	return informer, err
}

func (v *View) startErr(kind client.Object) error {
	key := v.keyOf(kind)
	v.mu.RLock()
	defer v.mu.RUnlock()
	if u := v.used[key]; u != nil {
		return u.startErr
	}
	return nil
}

// GetInformer implements cache.Informers. It never waits: a controller waits for its own event handler to sync.
func (v *View) GetInformer(ctx context.Context, kind client.Object, _ ...cache.InformerGetOption) (cache.Informer, error) {
	return v.Informer(ctx, kind)
}

// IndexField implements client.FieldIndexer. It starts the kind's informer.
func (v *View) IndexField(ctx context.Context, kind client.Object, field string, values client.IndexerFunc) error {
	v.Watch(kind)
	return v.Shared.IndexField(ctx, kind, field, values)
}

// WaitForCacheSync implements cache.Informers. Each controller calls it, and must not wait for other modules' informers.
func (v *View) WaitForCacheSync(context.Context) bool { return true }

func (v *View) record(u *use) {
	key := v.keyOf(u.kind)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.used[key] = u
}

// Run starts the informers that could not be made at first, once they can.
func (v *View) Run(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(context.Context) { v.Watch(v.notStarted()...) }, refusalRetry)
	return nil
}

func (v *View) notStarted() []client.Object {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var kinds []client.Object
	for _, u := range v.used {
		if u.startErr != nil {
			kinds = append(kinds, u.kind)
		}
	}
	return kinds
}

// Stale returns the failure of one of the module's informers, or nil. Reads fail by themselves. This is
// for code that keeps state of its own from event handlers, and is cheap enough to call for each decision.
func (v *View) Stale() error {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for key := range v.used {
		st := v.statusOf(key)
		if st == nil {
			continue
		}
		if problem := st.problem(); problem != nil {
			return problem
		}
	}
	return nil
}

func (v *View) health() health.State {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var state health.State
	for key, u := range v.used {
		if u.startErr != nil {
			state.Problems = append(state.Problems, fmt.Sprintf("cannot watch %s objects: %v", key.gvk.Kind, u.startErr))
			continue
		}
		st := v.statusOf(key)
		if st == nil {
			continue
		}
		if problem := st.problem(); problem != nil {
			state.Problems = append(state.Problems, problem.Error())
		}
		if st.loading() && !u.optional {
			state.Starting = true
		}
	}
	return state
}
