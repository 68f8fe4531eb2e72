// Package controllers builds controllers that depend only on their own module's informers.
package controllers

import (
	"math"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	firstRetry = 5 * time.Millisecond
	// longestRetry bounds how long an object waits once a missing permission is back. The default is over 16 minutes.
	longestRetry = 30 * time.Second
)

// Factory makes one module's controllers. They run on the leader.
type Factory struct{ manager moduleManager }

// NewFactory returns a Factory whose controllers watch through the module's view of the cache.
func NewFactory(mgr manager.Manager, view cache.Cache, log logr.Logger) Factory {
	return Factory{manager: moduleManager{Manager: mgr, view: view, log: log}}
}

// New starts to build a controller. Do not call WithOptions on the result, which would replace the options set here.
func (f Factory) New(name string, workers int) *builder.Builder {
	return builder.ControllerManagedBy(f.manager).Named(name).WithOptions(controller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, longestRetry),
		// At this timeout the whole process would exit. The module's health says what the controller waits for.
		CacheSyncTimeout: math.MaxInt64,
	})
}

type moduleManager struct {
	manager.Manager
	view cache.Cache
	log  logr.Logger
}

func (m moduleManager) GetCache() cache.Cache { return m.view }

func (m moduleManager) GetLogger() logr.Logger { return m.log }
