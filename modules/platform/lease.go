package platform

import (
	"context"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"

	"github.com/keelson-io/keelson/config"
)

const (
	// Name is that of keelson's Lease, Deployment and ConfigMap.
	Name = "keelson"
	// moduleLabel, before a module's name, says on the Lease whether the leader runs it.
	moduleLabel = "keelson.io/module-"
)

// lease is the election's lock, and knows for how long this replica may still write.
type lease struct {
	resourcelock.Interface
	clock clock.PassiveClock
	// Writes may start for fresh after a renewal, and must end within duration.
	fresh, duration time.Duration

	mu      sync.Mutex
	renewed time.Time
	writes  sync.WaitGroup
}

func newLease(cfg *config.Configuration, base *rest.Config, clk clock.WithTicker, metrics prometheus.Registerer) (*lease, error) {
	own := rest.CopyConfig(base)
	own.QPS = -1
	own.Timeout = cfg.LeaderElection.RenewDeadline.Duration / 2
	// A config with a proxy function is given a connection of its own.
	if own.Proxy == nil {
		own.Proxy = http.ProxyFromEnvironment
	}
	leases, err := coordinationclient.NewForConfig(rest.AddUserAgent(own, "leader-election"))
	if err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	running := map[string]string{}
	for _, module := range cfg.Modules.Names() {
		running[moduleLabel+module] = strconv.FormatBool(slices.Contains(cfg.Modules.Enabled(), module))
	}
	l := &lease{
		Interface: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: cfg.Namespace, Name: Name},
			Labels:     running,
			Client:     leases,
			LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
		},
		clock:    clk,
		fresh:    cfg.LeaderElection.RenewDeadline.Duration,
		duration: cfg.LeaderElection.LeaseDuration.Truncate(time.Second),
	}
	return l, metrics.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "keelson_leader", Help: "1 while this replica holds a fresh lease.",
	}, func() float64 {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.isFresh() {
			return 1
		}
		return 0
	}))
}

func (l *lease) isFresh() bool { return !l.renewed.IsZero() && l.clock.Since(l.renewed) < l.fresh }

func (l *lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.store(ctx, record, l.Interface.Create)
}

func (l *lease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.store(ctx, record, l.Interface.Update)
}

func (l *lease) store(ctx context.Context, record resourcelock.LeaderElectionRecord,
	write func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	if record.HolderIdentity != l.Identity() {
		// client-go releases without looking at who holds the Lease now, so a deposed leader would free its successor's.
		if !l.resign() {
			return nil
		}
		// The next leader must see all that this one wrote.
		l.writes.Wait()
		return write(ctx, record)
	}
	// Others count from when they see the write, which is later than this.
	sent := l.clock.Now()
	if err := write(ctx, record); err != nil {
		return err
	}
	l.setRenewed(sent)
	return nil
}

// resign ends all writing, and reports whether the Lease was still ours.
func (l *lease) resign() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.isFresh()
	l.renewed = time.Time{}
	return held
}

func (l *lease) setRenewed(at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewed = at
}

// beginWrite returns how long the write may take before the lease could pass on.
func (l *lease) beginWrite() (time.Duration, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.isFresh() {
		return 0, false
	}
	l.writes.Add(1)
	return l.duration - l.clock.Since(l.renewed), true
}
