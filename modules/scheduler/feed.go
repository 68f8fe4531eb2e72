package scheduler

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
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

func versionOf(obj metav1.Object) uint64 {
	version, _ := strconv.ParseUint(obj.GetResourceVersion(), 10, 64)
	return version
}

func (f *feed) saw(pod *corev1.Pod) { f.newest.Store(max(f.newest.Load(), versionOf(pod))) }

// catchUp waits until the tracker has seen the binds of the previous leader.
func (f *feed) catchUp(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		newest, err := f.newestOfOurs(ctx)
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot list pods; trying again")
			return false, nil
		}
		behind := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, 10*time.Second, true, func(context.Context) (bool, error) {
			return f.newest.Load() >= newest, nil
		})
		return behind == nil, nil
	})
}

// newestOfOurs is the highest resource version of a pod that asks for one of our profiles.
func (f *feed) newestOfOurs(ctx context.Context) (newest uint64, _ error) {
	for profile := range f.profiles.scoring {
		ours := client.MatchingFieldsSelector{Selector: fields.AndSelectors(platform.UnfinishedPods(), fields.OneTermEqualSelector("spec.schedulerName", profile))}
		for next, more := "", true; more; more = next != "" {
			page := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
			if err := f.mgr.GetAPIReader().List(ctx, page, ours, client.Limit(2000), client.Continue(next)); err != nil {
				return 0, err
			}
			for i := range page.Items {
				newest = max(newest, versionOf(&page.Items[i]))
			}
			next = page.Continue
		}
	}
	return newest, nil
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

// locate waits before it asks, as the API server may still be storing a bind whose connection broke.
func (f *feed) locate(ctx context.Context, pod *corev1.Pod) (node string) {
	_ = wait.PollUntilContextCancel(ctx, time.Second, false, func(ctx context.Context) (bool, error) {
		var now corev1.Pod
		err := f.mgr.GetAPIReader().Get(ctx, client.ObjectKeyFromObject(pod), &now)
		if now.UID == pod.UID && !podutil.IsPodTerminal(&now) {
			node = now.Spec.NodeName
		}
		return client.IgnoreNotFound(err) == nil, nil
	})
	return node
}

func rejectionReasons() []string {
	return []string{"TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError"}
}

// inquire reads a pod that vanished before it started. The cache hides failed
// pods, so a rejection looks like a deletion.
func (f *feed) inquire(ctx context.Context, last *corev1.Pod) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	// Another scheduler's mistake says nothing about our picture of the node.
	_, ours := f.profiles.scoring[last.Spec.SchedulerName]
	var pod corev1.Pod
	known := f.mgr.GetAPIReader().Get(ctx, client.ObjectKeyFromObject(last), &pod) == nil && pod.UID == last.UID
	// Some owners replace a failed pod at once. The pause keeps that loop slow.
	if !known && ours {
		<-ctx.Done()
	}
	rejected := known && slices.Contains(rejectionReasons(), pod.Status.Reason)
	if rejected {
		f.rejections.WithLabelValues(pod.Spec.SchedulerName, pod.Status.Reason).Inc()
		klog.FromContext(ctx).Info("The kubelet rejected a pod", "pod", klog.KObj(&pod), "node", pod.Spec.NodeName, "reason", pod.Status.Reason)
	}
	f.tracker.Resolve(last.Spec.NodeName, rejected && ours)
}
