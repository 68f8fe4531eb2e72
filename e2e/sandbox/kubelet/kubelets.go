// Package kubelet simulates the sandbox's nodes. No container runs, but pods are
// admitted by the kubelet's real resource managers.
package kubelet

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	kubeinformers "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/keelson-io/keelson/modules/platform/informers"
)

const (
	byNode  = "sandbox.node"
	workers = 16
	// supervisorPoll is how often a Supervisor is asked about a pod that is starting or stopping.
	supervisorPoll = 100 * time.Millisecond
)

// Options describes the nodes.
type Options struct {
	Nodes         int
	Policy, Scope string
	// GPUs is how many each zone has.
	GPUs int64
	// DefaultKubelets is how many of the last nodes have every resource manager off.
	DefaultKubelets int
	// Unreported is how many of the last nodes have no report.
	Unreported int
	// Report is "keelson", "nrt", "nfd" or "cnr".
	Report    string
	ReportLag time.Duration
	// Network is a /16 for the nodes and pods. By default, they get a free one in 127.0.0.0/8.
	Network netip.Prefix
}

// Runtime runs something in place of a pod's programs. It is called when a pod starts, changes and stops.
type Runtime interface {
	Run(ctx context.Context, pod *corev1.Pod, ip string) error
	Stop(ctx context.Context, pod *corev1.Pod)
}

// Supervisor is a Runtime whose programs take time to start and to stop, and may fail.
type Supervisor interface {
	Runtime
	// State is knobs.Unready, knobs.Crashed, or empty for a pod that is well or is not this runtime's.
	State(ctx context.Context, pod *corev1.Pod) string
	// Terminate is called for a pod that is being deleted, until it reports that the containers have exited.
	Terminate(ctx context.Context, pod *corev1.Pod) (exited bool)
}

// Kubelets runs every simulated node.
type Kubelets struct {
	Options
	kube     kubernetes.Interface
	dynamic  dynamic.Interface
	pods     toolscache.Indexer
	nodeInfo corelisters.NodeLister
	runtimes []Runtime
	network  *network

	// mu guards the map, which grows when a node is adopted.
	mu    sync.Mutex
	nodes map[string]*node

	work, reports workqueue.TypedRateLimitingInterface[string]
}

// New registers the nodes and their first reports. Call it before the factory starts.
func New(ctx context.Context, opts Options, cfg *rest.Config, factory kubeinformers.SharedInformerFactory, runtimes ...Runtime) (*Kubelets, error) {
	kube, err := kubernetes.NewForConfig(cfg)
	if err != nil {
		return nil, err
	}
	dyn, err := dynamic.NewForConfig(cfg)
	if err != nil {
		return nil, err
	}
	addresses, err := claimNetwork(ctx, opts.Network)
	if err != nil {
		return nil, err
	}
	queue := func() workqueue.TypedRateLimitingInterface[string] {
		backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[string](20*time.Millisecond, 2*time.Second)
		return workqueue.NewTypedRateLimitingQueue(backoff)
	}
	pods := factory.Core().V1().Pods().Informer()
	nodes := factory.Core().V1().Nodes()
	k := &Kubelets{
		Options:  opts,
		kube:     kube,
		dynamic:  dyn,
		pods:     pods.GetIndexer(),
		nodeInfo: nodes.Lister(),
		runtimes: runtimes,
		network:  addresses,
		nodes:    map[string]*node{},
		work:     queue(),
		reports:  queue(),
	}
	registering, ctx := errgroup.WithContext(ctx)
	registering.SetLimit(workers)
	for i := range opts.Nodes {
		n, err := k.newNode(fmt.Sprint("node-", i), i)
		if err != nil {
			return nil, err
		}
		k.nodes[n.name] = n
		registering.Go(func() error { return k.register(ctx, n) })
	}
	if err := registering.Wait(); err != nil {
		return nil, err
	}
	return k, k.watch(pods, nodes.Informer())
}

func (k *Kubelets) watch(pods, nodes toolscache.SharedIndexInformer) error {
	onPod := func(pod *corev1.Pod) { k.wake(pod.Spec.NodeName) }
	if _, err := pods.AddEventHandler(informers.Handler(onPod, onPod)); err != nil {
		return err
	}
	onNode := func(node *corev1.Node) {
		if err := k.adopt(node); err != nil {
			klog.Background().Error(err, "Cannot simulate the node", "node", node.Name)
		}
		k.wake(node.Name)
		k.reports.Add(node.Name)
	}
	if _, err := nodes.AddEventHandler(informers.Handler(onNode, onNode)); err != nil {
		return err
	}
	return pods.AddIndexers(toolscache.Indexers{byNode: func(obj any) ([]string, error) {
		return []string{obj.(*corev1.Pod).Spec.NodeName}, nil
	}})
}

// wake queues a sync of the node. It ignores the nodes that a user created.
func (k *Kubelets) wake(name string) {
	if k.nodeNamed(name) != nil {
		k.work.Add(name)
	}
}

// Run works until ctx ends.
func (k *Kubelets) Run(ctx context.Context) {
	for range workers {
		go k.serve(ctx, k.work, k.sync)
		go k.serve(ctx, k.reports, k.publishDue)
	}
	<-ctx.Done()
	k.work.ShutDown()
	k.reports.ShutDown()
}

func (k *Kubelets) serve(ctx context.Context, queue workqueue.TypedRateLimitingInterface[string], handle func(context.Context, *node) error) {
	for {
		name, closed := queue.Get()
		if closed {
			return
		}
		var err error
		if n := k.nodeNamed(name); n != nil {
			err = handle(ctx, n)
		}
		if err != nil {
			klog.FromContext(ctx).Error(err, "Simulated kubelet failed; trying again", "node", name)
			queue.AddRateLimited(name)
		} else {
			queue.Forget(name)
		}
		queue.Done(name)
	}
}

// annotation reads one of a node's knobs.
func (k *Kubelets) annotation(n *node, key string) string {
	if live, err := k.nodeInfo.Get(n.name); err == nil {
		return live.Annotations[key]
	}
	return ""
}
