package controller

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/fx"
	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/crd"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/leader"
	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
)

// eventHandlers pass the shared informers' events to the NUMA tracker.
type eventHandlers struct {
	view       *informers.View
	live       clients.Live
	elected    leader.Elected
	profiles   *kubescheduler.Profiles
	tracker    *numa.Tracker
	cnrs, nrts *crd.Kind
	reports    *settlingReports
	events     events.EventRecorder
	rejections *prometheus.CounterVec
	// newestPod is the highest resource version of a pod that the tracker has seen.
	newestPod   atomic.Pointer[string]
	bindLookups *semaphore.Weighted
}

type handlerParams struct {
	fx.In

	View     *informers.View
	Live     clients.Live
	Elected  leader.Elected
	Profiles *kubescheduler.Profiles
	CRDs     *crd.Watcher
	Events   events.EventRecorder
	Metrics  prometheus.Registerer
	Clock    clock.WithTicker
}

func newEventHandlers(p handlerParams) (*eventHandlers, error) {
	h := &eventHandlers{view: p.View, live: p.Live, elected: p.Elected, profiles: p.Profiles, events: p.Events}
	h.newestPod.Store(new(""))
	h.bindLookups = semaphore.NewWeighted(maxBindLookups)
	var err error
	h.tracker, err = numa.NewTracker(p.Profiles.NUMA, p.Clock)
	if err != nil {
		return nil, err
	}
	h.cnrs, err = nodes.CustomNodeResources(p.CRDs)
	if err != nil {
		return nil, err
	}
	h.nrts, err = p.CRDs.Kind(numa.NodeResourceTopologies(), &numa.NodeResourceTopology{})
	if err != nil {
		return nil, err
	}
	p.View.Watch(&corev1.Node{}, &corev1.Pod{})
	h.addMetrics(promauto.With(p.Metrics))
	return h, p.Metrics.Register(newRoomCollector(h.tracker))
}

// start returns once the tracker knows the cluster.
func (h *eventHandlers) start(ctx context.Context) error {
	h.reports = &settlingReports{
		clock:   clock.RealClock{},
		set:     func(nrt *numa.NodeResourceTopology) { h.reportMalformed(ctx, nrt, h.tracker.SetNRT(nrt)) },
		remove:  h.tracker.RemoveNRT,
		waiting: map[string]*numa.NodeResourceTopology{},
	}

	nodesSynced, err := h.subscribe(ctx, &corev1.Node{}, informers.Handler(h.tracker.SetNode, h.tracker.RemoveNode))
	if err != nil {
		return err
	}
	podsSynced, err := h.subscribe(ctx, &corev1.Pod{}, informers.Handler(h.setPod, func(pod *corev1.Pod) { h.removePod(ctx, pod) }))
	if err != nil {
		return err
	}
	setCNR := func(cnr *nodes.CustomNodeResource) { h.reportMalformed(ctx, cnr, h.tracker.SetCNR(cnr)) }
	if err := h.cnrs.Subscribe(informers.Handler(setCNR, h.tracker.RemoveCNR)); err != nil {
		return err
	}
	if err := h.nrts.Subscribe(informers.Handler(h.reports.onSet, h.reports.onRemove)); err != nil {
		return err
	}

	if !toolscache.WaitForCacheSync(ctx.Done(), nodesSynced, podsSynced, h.cnrs.Synced, h.nrts.Synced) {
		return ctx.Err()
	}
	h.tracker.MarkSynced()
	go wait.UntilWithContext(ctx, h.tracker.Run, time.Second)
	return nil
}

func (h *eventHandlers) subscribe(ctx context.Context, kind client.Object, handler toolscache.ResourceEventHandler) (toolscache.InformerSynced, error) {
	informer, err := h.view.Informer(ctx, kind)
	if err != nil {
		return nil, err
	}
	registration, err := informer.AddEventHandler(handler)
	if err != nil {
		return nil, err
	}
	return registration.HasSynced, nil
}

func (h *eventHandlers) setPod(pod *corev1.Pod) {
	h.tracker.SetPod(pod)
	h.noteVersion(pod)
}

func (h *eventHandlers) removePod(ctx context.Context, pod *corev1.Pod) {
	neverStarted := h.tracker.RemovePod(pod)
	if neverStarted {
		go h.checkKubeletRejection(ctx, pod)
	}
	h.noteVersion(pod)
}

// reportMalformed does nothing for a nil error. Only the leader may write an Event, and a replica that is starting may soon lead.
func (h *eventHandlers) reportMalformed(ctx context.Context, report client.Object, err error) {
	if err == nil {
		return
	}
	klog.FromContext(ctx).Error(err, "Malformed topology report", "node", report.GetName())
	go func() {
		select {
		case <-h.elected:
			h.events.Eventf(report, nil, corev1.EventTypeWarning, "MalformedReport", "Read",
				"No aligned pod is placed by this report until it is fixed: %.800s", err.Error())
		case <-time.After(time.Minute):
		case <-ctx.Done():
		}
	}()
}
