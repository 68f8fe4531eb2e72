package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/clients"
)

// retryAfter paces failed writes, and looks for pods that arrive during an eviction.
const retryAfter = time.Second

// healthController makes one pass over the cluster for each change and each deadline.
type healthController struct {
	cfg      settings.Lifecycle
	agents   []*agent
	nodes    nodes.Registry
	cache    client.Reader
	probes   *probes
	tainter  *tainter
	evictor  *evictor
	reporter *reporter
	clock    clock.PassiveClock
	taints   *rate.Limiter
	last     plan
}

func newHealthController(cfg settings.Lifecycle, agents []*agent, registry nodes.Registry, cached clients.Cached,
	p *probes, t *tainter, e *evictor, r *reporter, clk clock.WithTicker,
) *healthController {
	return &healthController{
		cfg: cfg, agents: agents, nodes: registry, cache: cached, probes: p, tainter: t, evictor: e, reporter: r,
		clock: clk, taints: rate.NewLimiter(rate.Limit(cfg.TaintsPerSecond), 1),
	}
}

func (c *healthController) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	all, err := c.nodes.List(ctx, metav1.ListOptions{})
	if err != nil {
		return reconcile.Result{}, err
	}
	c.tainter.rehearse(all.Items)
	observed, err := observe(ctx, c.cache, c.agents, all.Items, c.probes.results())
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("observe agents: %w", err)
	}
	now := c.clock.Now().UTC().Truncate(time.Millisecond)
	p := decide(c.cfg, c.agents, observed, c.last, now)
	c.reporter.announce(c.agents, p, c.last)
	c.last = plan{halts: p.halts, coolUntil: p.coolUntil}
	for _, v := range p.verdicts {
		if v.newlyTainted() && !c.taints.AllowN(now, 1) {
			v.postpone()
			p.reached(now.Add(interval(c.cfg.TaintsPerSecond)), now)
		}
		// In this order, and no further than the first failure: record, taint, evict.
		err := c.tainter.apply(ctx, v)
		if err == nil && len(v.evict) > 0 {
			err = c.evictor.evict(ctx, v)
			p.reached(now.Add(interval(c.cfg.EvictionsPerSecond)), now)
		}
		// One node's trouble must not put every other deadline on a back-off.
		if err != nil {
			p.reached(now.Add(retryAfter), now)
			if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !errors.Is(err, errNoCNR) {
				ctrllog.FromContext(ctx).Error(err, "Cannot act on the node; trying again", "node", v.node.Name)
			}
		}
	}
	if p.wake.IsZero() {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: max(p.wake.Sub(c.clock.Now()), time.Millisecond)}, nil
}

// interval is how soon a limiter of that rate is worth asking again.
func interval(perSecond float64) time.Duration {
	return max(time.Duration(float64(retryAfter)/max(perSecond, 1)), 10*time.Millisecond)
}
