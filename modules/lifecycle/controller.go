package lifecycle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform"
)

// retryAfter paces failed writes, and looks for pods that arrive during an eviction.
const retryAfter = time.Second

// healthController is the one place that writes. Each pass covers the cluster.
type healthController struct {
	cfg     config.Lifecycle
	agents  []*agent
	client  client.Client
	cnrs    *platform.Kind
	evictor *evictor
	events  events.EventRecorder
	metrics *metrics
	clock   clock.PassiveClock
	last    plan
}

func newHealthController(cfg config.Lifecycle, agents []*agent, mgr manager.Manager, cnrs *platform.Kind,
	e *evictor, m *metrics, clk clock.WithTicker,
) *healthController {
	return &healthController{
		cfg: cfg, agents: agents, client: mgr.GetClient(), cnrs: cnrs, evictor: e,
		events: mgr.GetEventRecorder("keelson-lifecycle"), metrics: m, clock: clk,
	}
}

func (c *healthController) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	observed, err := c.observe(ctx)
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("observe agents: %w", err)
	}
	now := c.clock.Now().UTC().Truncate(time.Millisecond)
	p := decide(c.cfg, c.agents, observed, c.last, now)
	c.announce(p)
	c.last = plan{census: p.census, coolUntil: p.coolUntil}
	for _, v := range p.verdicts {
		err := c.apply(ctx, v)
		// One node's trouble must not put every other deadline on a back-off.
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !errors.Is(err, errNoCNR) {
			ctrllog.FromContext(ctx).Error(err, "Cannot act on the node; trying again", "node", v.node.Name)
		}
		if err != nil {
			p.reached(now.Add(retryAfter), now)
		} else if len(v.evict) > 0 {
			p.reached(now.Add(min(retryAfter, c.evictor.interval)), now)
		}
	}
	if p.wake.IsZero() {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: max(p.wake.Sub(c.clock.Now()), time.Millisecond)}, nil
}

// apply goes in order, and stops at the first failure: record, taint, evict.
func (c *healthController) apply(ctx context.Context, v verdict) error {
	if err := c.writeRecords(ctx, v); err != nil {
		return fmt.Errorf("record agent health: %w", err)
	}
	if err := c.writeTaints(ctx, v); err != nil {
		return fmt.Errorf("taint the CustomNodeResource: %w", err)
	}
	return c.evictor.evict(ctx, v)
}

func (c *healthController) writeRecords(ctx context.Context, v verdict) error {
	var text []byte
	if len(v.records) > 0 {
		var err error
		if text, err = json.Marshal(v.records); err != nil {
			return err
		}
	}
	if string(text) == v.node.Annotations[HealthAnnotation] {
		return nil
	}
	node := v.node.DeepCopy()
	if metav1.SetMetaDataAnnotation(&node.ObjectMeta, HealthAnnotation, string(text)); text == nil {
		delete(node.Annotations, HealthAnnotation)
	}
	return c.client.Patch(ctx, node, locked(v.node))
}

var errNoCNR = errors.New("the node has no CustomNodeResource")

func (c *healthController) writeTaints(ctx context.Context, v verdict) error {
	var want []katalyst.Taint
	var failed []string
	for _, a := range v.taint {
		if item, ok := a.handler.GetCNRTaintInfo(v.node); ok {
			want, failed = append(want, item.Taints...), append(failed, a.Name)
		}
	}
	before := &nodes.CustomNodeResource{}
	found, err := c.cnrs.Get(ctx, client.ObjectKey{Name: v.node.Name}, before)
	if err != nil || !found && len(want) == 0 {
		return err
	}
	if !found {
		c.events.Eventf(v.node, nil, corev1.EventTypeWarning, "CannotTaint", "Taint",
			"Agent %s is down, but there is no CustomNodeResource to taint, so nothing is evicted either. Is its CRD installed?", failed[0])
		return errNoCNR
	}
	cnr := before.DeepCopy()
	added, lifted := setTaints(cnr, want)
	if len(added)+len(lifted) == 0 && cnr.Annotations[ownedAnnotation] == before.Annotations[ownedAnnotation] {
		return nil
	}
	if err := c.client.Patch(ctx, cnr, locked(before)); err != nil {
		return err
	}
	for _, id := range added {
		c.metrics.actions.WithLabelValues("taint").Inc()
		c.events.Eventf(v.node, cnr, corev1.EventTypeWarning, "Tainted", "Taint", "Placed %s, as %s is down", id, strings.Join(failed, ", "))
	}
	for _, id := range lifted {
		c.metrics.actions.WithLabelValues("untaint").Inc()
		c.events.Eventf(v.node, cnr, corev1.EventTypeNormal, "Untainted", "Untaint", "Lifted %s", id)
	}
	return nil
}

// announce reports a halt when it begins, on one of the nodes that it concerns.
func (c *healthController) announce(p plan) {
	for _, a := range c.agents {
		now := p.census[a]
		c.metrics.observe(a, now)
		if now.halt == "" || c.last.census[a].halt != "" {
			continue
		}
		if i := slices.IndexFunc(p.verdicts, func(v verdict) bool { return v.records[a.Name].Halted }); i >= 0 {
			c.events.Eventf(p.verdicts[i].node, nil, corev1.EventTypeWarning, "Halted", "Halt",
				"No new taints or evictions for agent %s: %s", a.Name, now.halt)
		}
	}
}

// locked is a merge patch that fails if the object changed since it was read.
func locked(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}
