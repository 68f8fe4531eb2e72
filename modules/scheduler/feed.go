package scheduler

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
)

// feed connects the shared informers to the NUMA tracker.
type feed struct {
	mgr        manager.Manager
	profiles   *profiles
	tracker    *numa.Tracker
	cnrs, nrts *platform.Kind
	events     events.EventRecorder
	rejections *prometheus.CounterVec
	// newest is the highest resource version of a pod that the tracker has seen.
	newest atomic.Uint64
}

func newFeed(mgr manager.Manager, p *profiles, crds *platform.CRDs, registry prometheus.Registerer, clk clock.WithTicker) (*feed, error) {
	tracker, trackerErr := numa.NewTracker(p.numa, clk)
	cnrs, cnrErr := nodes.CustomNodeResources(crds)
	nrts, nrtErr := crds.Kind(numa.NodeResourceTopologies(), &numa.NodeResourceTopology{})
	metrics := promauto.With(registry)
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "keelson_scheduler_fragmented_pods", Help: "Pending pods for which some node has room, but not within its NUMA zones.",
	}, func() float64 { return float64(tracker.Fragmented()) })
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "keelson_scheduler_malformed_reports", Help: "Topology reports that cannot be read.",
	}, func() float64 { return float64(tracker.Malformed()) })
	rejections := metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "keelson_scheduler_kubelet_rejections_total", Help: "Aligned pods that a kubelet rejected, by their scheduler and its reason.",
	}, []string{"scheduler", "reason"})
	// An alert on the increase would miss a series' first count.
	for profile := range p.scoring {
		for _, reason := range rejectionReasons() {
			rejections.WithLabelValues(profile, reason)
		}
	}
	return &feed{
		mgr: mgr, profiles: p, tracker: tracker, cnrs: cnrs, nrts: nrts, events: mgr.GetEventRecorder("keelson-scheduler"),
		rejections: rejections,
	}, errors.Join(trackerErr, cnrErr, nrtErr)
}

// start returns once the tracker knows the cluster.
func (f *feed) start(ctx context.Context) error {
	t := f.tracker
	t.Locate = func(pod *corev1.Pod) string { return f.locate(ctx, pod) }
	synced := []toolscache.InformerSynced{f.cnrs.Synced, f.nrts.Synced}
	for obj, handler := range map[client.Object]toolscache.ResourceEventHandler{
		&corev1.Node{}: platform.Handler(t.SetNode, t.RemoveNode),
		&corev1.Pod{}: platform.Handler(func(pod *corev1.Pod) { t.SetPod(pod); f.saw(pod) }, func(pod *corev1.Pod) {
			if t.RemovePod(pod) {
				go f.inquire(ctx, pod)
			}
			f.saw(pod)
		}),
	} {
		informer, err := platform.Informer(ctx, f.mgr, obj)
		if err != nil {
			return err
		}
		registration, err := informer.AddEventHandler(handler)
		if err != nil {
			return err
		}
		synced = append(synced, registration.HasSynced)
	}
	if err := errors.Join(
		f.cnrs.Subscribe(platform.Handler(func(cnr *nodes.CustomNodeResource) { f.malformed(ctx, cnr, t.SetCNR(cnr)) }, t.RemoveCNR)),
		f.nrts.Subscribe(platform.Handler(func(nrt *numa.NodeResourceTopology) { f.malformed(ctx, nrt, t.SetNRT(nrt)) }, t.RemoveNRT)),
	); err != nil {
		return err
	}
	if !toolscache.WaitForCacheSync(ctx.Done(), synced...) {
		return ctx.Err()
	}
	t.MarkSynced()
	go wait.UntilWithContext(ctx, t.Run, time.Second)
	return nil
}

// malformed leaves the Event to the leader, which a starting replica may yet become.
func (f *feed) malformed(ctx context.Context, report client.Object, fault error) {
	if fault == nil {
		return
	}
	klog.FromContext(ctx).Error(fault, "Malformed topology report", "node", report.GetName())
	go func() {
		select {
		case <-f.mgr.Elected():
			f.events.Eventf(report, nil, corev1.EventTypeWarning, "MalformedReport", "Read",
				"No aligned pod is placed by this report until it is fixed: %.800s", fault.Error())
		case <-time.After(time.Minute):
		case <-ctx.Done():
		}
	}()
}
