// Package leader holds the one Lease, and stops the writes of a replica that no longer holds it.
package leader

import (
	"context"
	"net/http"
	"os"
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
	"github.com/keelson-io/keelson/modules/platform/health"
	"github.com/keelson-io/keelson/modules/platform/self"
)

// Elected is closed once this replica leads. A leader that loses the Lease exits.
type Elected <-chan struct{}

// Lease is the election's lock, and knows for how long this replica may still write.
type Lease struct {
	resourcelock.Interface
	clock clock.PassiveClock
	// A write may start until renewDeadline after a renewal, and must end within leaseDuration of it.
	renewDeadline, leaseDuration time.Duration

	mu sync.Mutex
	// renewed is when the last successful renewal was sent.
	renewed time.Time
	// holder is who held the Lease when it was last read or written.
	holder   string
	resigned bool
	writes   sync.WaitGroup
}

// NewLease returns the lock, and adds the metric keelson_leader.
func NewLease(cfg *config.Configuration, base *rest.Config, modules *health.Registry, clk clock.PassiveClock, metrics prometheus.Registerer) (*Lease, error) {
	own := rest.CopyConfig(base)
	own.QPS = -1
	own.Timeout = cfg.LeaderElection.RenewDeadline.Duration / 2
	// A config with a proxy function is given a connection of its own, which load on the others cannot starve.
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
	l := &Lease{
		Interface: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: cfg.Namespace, Name: self.Name},
			Labels:     moduleLabels(cfg.Modules),
			Client:     healthWriter{LeaseInterface: leases.Leases(cfg.Namespace), modules: modules},
			LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
		},
		clock:         clk,
		renewDeadline: cfg.LeaderElection.RenewDeadline.Duration,
		leaseDuration: cfg.LeaderElection.LeaseDuration.Truncate(time.Second),
	}
	gauge := prometheus.GaugeOpts{Name: "keelson_leader", Help: "1 while this replica holds a fresh lease."}
	return l, metrics.Register(prometheus.NewGaugeFunc(gauge, l.gaugeValue))
}

func (l *Lease) gaugeValue() float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.mayWrite() {
		return 1
	}
	return 0
}

func (l *Lease) isFresh() bool {
	return !l.renewed.IsZero() && l.clock.Since(l.renewed) < l.renewDeadline
}

func (l *Lease) mayWrite() bool { return l.isFresh() && !l.resigned }

// hasLapsed is false for a replica that has never led.
func (l *Lease) hasLapsed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.renewed.IsZero() && l.clock.Since(l.renewed) >= l.leaseDuration
}

// Get implements resourcelock.Interface.
func (l *Lease) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err != nil {
		return nil, nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holder = record.HolderIdentity
	return record, raw, nil
}

// Create implements resourcelock.Interface.
func (l *Lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.renew(func() error { return l.Interface.Create(ctx, record) })
}

// Update implements resourcelock.Interface. client-go calls it both to renew the Lease and, with no holder, to release it.
func (l *Lease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	write := func() error { return l.Interface.Update(ctx, record) }
	if record.HolderIdentity == l.Identity() {
		return l.renew(write)
	}
	return l.release(write)
}

func (l *Lease) renew(write func() error) error {
	// Other replicas count from when they see the write, which is later than this.
	sent := l.clock.Now()
	if err := write(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewed = sent
	l.holder = l.Identity()
	return nil
}

// release is called again after a conflict, once client-go has read the Lease anew.
func (l *Lease) release(write func() error) error {
	l.mu.Lock()
	l.resigned = true
	// client-go does not look at the holder that it has just read, so a deposed leader would free its successor's Lease.
	stillOurs := l.isFresh() && l.holder == l.Identity()
	l.mu.Unlock()
	if !stillOurs {
		return nil
	}
	// The next leader must see all that this one wrote.
	l.writes.Wait()
	return write()
}

// beginWrite returns how long a write may take before the Lease could pass on, or false if none may start.
func (l *Lease) beginWrite() (time.Duration, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.mayWrite() {
		return 0, false
	}
	l.writes.Add(1)
	return l.leaseDuration - l.clock.Since(l.renewed), true
}
