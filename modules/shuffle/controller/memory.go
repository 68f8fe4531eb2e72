package controller

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/drain"
	"github.com/keelson-io/keelson/modules/shuffle/render"
)

// memory is what one pass over a service leaves for the next. A new leader starts without it, which only costs time.
type memory struct {
	uid types.UID
	// childrenLabelled is true once the service's children are known to have the label by which they are cached.
	childrenLabelled bool
	rendered         render.Cache
	lateJobs         drain.LateJobWaits
	// notBefore spaces out the passes that poll every server.
	notBefore  time.Time
	surveyedAt time.Time

	// warnings are the Warning Events that may explain a missing pod.
	warnings       []corev1.Event
	warningsListed time.Time
}

// memories needs a lock only for its map, because a service never has two passes at once.
type memories struct {
	mu  sync.Mutex
	all map[client.ObjectKey]*memory
}

func (m *memories) of(rss *v1alpha1.RemoteShuffleService) *memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.all == nil {
		m.all = map[client.ObjectKey]*memory{}
	}
	key := client.ObjectKeyFromObject(rss)
	if m.all[key] == nil || m.all[key].uid != rss.UID {
		m.all[key] = &memory{uid: rss.UID}
	}
	return m.all[key]
}

func (m *memories) forget(key client.ObjectKey) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.all, key)
}
