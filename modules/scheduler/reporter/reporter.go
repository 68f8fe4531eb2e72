// Package reporter is "keelson report". It runs on each node, and publishes what the kubelet has granted as a NodeResourceTopology.
//
// Package checkpoint reads the kubelet's files, and package compose turns all that was read into the report.
package reporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/reporter/compose"
)

const (
	// tick is how often the kubelet's files are looked at. No more than one report is written in that time.
	tick = 200 * time.Millisecond
	// recheck is how often the kubelet is asked although nothing seems to have changed. It is also the longest wait after an error.
	recheck = 10 * time.Second
	// deviceCheck is how often the kubelet is asked for its healthy devices, if it has any. When a plugin dies, it writes no file.
	deviceCheck = 3 * tick
	// patience is how long the API may take to show a pod that the kubelet lists.
	patience = 2 * time.Second
	// maxUnsettled is how long the kubelet may be in the middle of changes before that counts as an error.
	maxUnsettled = 30 * time.Second
	// readTimeout bounds one reading of the node, with the write that follows.
	readTimeout = 10 * time.Second
)

// Options says where a reporter runs.
type Options struct {
	Node       string
	KubeletDir string
	// System is the directory /sys/devices/system.
	System fs.FS
	// Credentials are for the API server, and for the kubelet's /configz.
	Credentials *rest.Config
}

// Reporter reports one node. It is also the handler of its readiness probe.
type Reporter struct {
	options   Options
	dir       kubeletDir
	api       corev1client.CoreV1Interface
	publisher *publisher
	pods      toolscache.Store

	podsChanged atomic.Bool
	// unready is why the report is not being kept current. It points to nil if it is.
	unready atomic.Pointer[error]

	// fixed holds what stays the same while a kubelet runs. fixedFor is the stamp of that kubelet's socket.
	fixed    compose.Observation
	fixedFor string
	// unsettledSince is zero if the last reading was of a settled node.
	unsettledSince time.Time
	// strangerSince is when the kubelet was first seen to list each pod that the API does not show.
	strangerSince map[types.NamespacedName]time.Time
	// devices counts the healthy devices that the kubelet had at devicesAt.
	devices   int
	devicesAt time.Time
}

// New only builds the reporter.
func New(options Options) (*Reporter, error) {
	cfg := rest.CopyConfig(options.Credentials)
	// The tick bounds the rate.
	cfg.QPS = -1
	reports, err := dynamic.NewForConfig(cfg)
	if err != nil {
		return nil, err
	}
	cfg.ContentType = runtime.ContentTypeProtobuf
	api, err := corev1client.NewForConfig(cfg)
	if err != nil {
		return nil, err
	}
	r := &Reporter{options: options, dir: kubeletDir(options.KubeletDir), api: api}
	r.publisher = &publisher{reports: reports.Resource(numa.NodeResourceTopologies()), getNode: r.getNode}
	r.unready.Store(new(errors.New("the node's pods have not been listed yet")))
	return r, nil
}

func (r *Reporter) getNode(ctx context.Context) (*corev1.Node, error) {
	node, err := r.api.Nodes().Get(ctx, r.options.Node, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the Node: %w", err)
	}
	return node, nil
}

// ServeHTTP answers with the reason if the reporter is not ready.
func (r *Reporter) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	// To stand aside for another exporter is no failure, and must not hold up a rollout.
	if err := *r.unready.Load(); err != nil && !errors.Is(err, errForeignReport) {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

// Run reports until the context ends. No error stops it.
func (r *Reporter) Run(ctx context.Context) {
	r.pods = followPods(ctx, r.api, r.options.Node, func() { r.podsChanged.Store(true) })
	var lastStamp string
	var due time.Time
	backoff := tick
	for ticks := time.Tick(tick); ctx.Err() == nil; <-ticks {
		stamp := r.dir.stamp(append(checkpointFiles(), socketFile)...)
		changed := r.podsChanged.Swap(false) || stamp != lastStamp || r.devicesChanged(ctx)
		if !changed && time.Now().Before(due) {
			continue
		}
		lastStamp = stamp
		err := r.report(ctx)
		if errors.Is(err, compose.ErrUnsettled) && time.Since(r.unsettledSince) < maxUnsettled {
			due = time.Time{}
			continue
		}
		r.setOutcome(ctx, err)
		if err == nil {
			backoff = tick
			due = time.Now().Add(recheck)
		} else {
			due = time.Now().Add(backoff)
			backoff = min(2*backoff, recheck)
		}
	}
}

func (r *Reporter) devicesChanged(ctx context.Context) bool {
	if r.devices == 0 || time.Since(r.devicesAt) < deviceCheck {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	before := r.devices
	r.devices = r.dir.countDevices(ctx)
	r.devicesAt = time.Now()
	return r.devices != before
}

// setOutcome logs only a change.
func (r *Reporter) setOutcome(ctx context.Context, err error) {
	last := *r.unready.Swap(&err)
	switch {
	case ctx.Err() != nil || fmt.Sprint(last) == fmt.Sprint(err):
	case err != nil:
		klog.FromContext(ctx).Error(err, "Not reporting")
	default:
		klog.FromContext(ctx).Info("Reporting")
	}
}

// report reads the node once, and publishes what it finds.
func (r *Reporter) report(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if r.unsettledSince.IsZero() {
		r.unsettledSince = time.Now()
	}
	o, err := r.observe(ctx)
	if err != nil {
		return err
	}
	r.devices = countDevices(o.Allocatable)
	r.devicesAt = time.Now()
	o.Overdue = r.waitedFor(o.Strangers(), time.Now())
	report, err := compose.Report(o)
	if err != nil {
		return err
	}
	r.unsettledSince = time.Time{}
	return r.publisher.publish(ctx, report, time.Now())
}

// waitedFor reports whether the API has had its time to show each of the pods.
func (r *Reporter) waitedFor(strangers []types.NamespacedName, now time.Time) bool {
	since := map[types.NamespacedName]time.Time{}
	overdue := true
	for _, name := range strangers {
		since[name] = cmp.Or(r.strangerSince[name], now)
		overdue = overdue && now.Sub(since[name]) > patience
	}
	r.strangerSince = since
	return overdue
}

func (r *Reporter) observe(ctx context.Context) (compose.Observation, error) {
	if err := r.followKubelet(ctx); err != nil {
		return compose.Observation{}, err
	}
	o := r.fixed
	for _, pod := range r.pods.List() {
		o.Pods = append(o.Pods, pod.(*corev1.Pod))
	}
	if err := r.dir.observe(ctx, &o); err != nil {
		return o, err
	}
	if r.dir.stamp(socketFile) != r.fixedFor {
		return o, fmt.Errorf("%w: it has restarted", compose.ErrUnsettled)
	}
	return o, nil
}

// followKubelet reads the configuration and the hardware again after each start of the kubelet, as the kubelet does.
func (r *Reporter) followKubelet(ctx context.Context) error {
	stamp := r.dir.stamp(socketFile)
	if stamp == "" {
		return fmt.Errorf("there is no %s in %s; if the kubelet is running, set reporter.kubeletDir", socketFile, r.dir)
	}
	if stamp == r.fixedFor {
		return nil
	}
	node, err := r.getNode(ctx)
	if err != nil {
		return err
	}
	config, err := readKubeletConfig(ctx, r.options.Credentials, node)
	if err != nil {
		return err
	}
	zones, err := readZones(r.options.System)
	if err != nil {
		return err
	}
	r.fixed = compose.Observation{Node: node.Name, Zones: zones, Config: config}
	r.fixedFor = stamp
	return nil
}
