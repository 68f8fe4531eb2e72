package kubescheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/scheduler/gangs"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
)

// World is a cluster at one moment.
type World struct {
	Profiles *Profiles
	// Tracker and Gangs must know the nodes, the pods and their PodGroups.
	Tracker *numa.Tracker
	Gangs   *gangs.Registry
	Nodes   []*corev1.Node
	Pods    []*corev1.Pod
	// List returns the objects of any other kind that a plugin reads.
	List func(kind client.Object) (client.ObjectList, error)
}

// Simulator runs the profiles' own plugins on a World, and writes nothing. It places pods as a gang's trial does.
type Simulator struct {
	scheduler *scheduler.Scheduler
	snapshot  *schedulercache.Snapshot
	world     World
	// trial is shared by all attempts, so that each sees the pods that were added before it.
	trial *framework.CycleState
}

// Simulate calls ask with a Simulator, which is valid until ask returns.
func Simulate(ctx context.Context, world World, ask func(*Simulator) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	cfg, err := internalize(world.Profiles.versioned)
	if err != nil {
		return err
	}
	known := map[string]bool{}
	for _, node := range world.Nodes {
		known[node.Name] = true
	}
	bound := slices.DeleteFunc(slices.Clone(world.Pods), func(pod *corev1.Pod) bool { return !known[pod.Spec.NodeName] })
	s := &Simulator{snapshot: schedulercache.NewSnapshot(bound, world.Nodes), world: world, trial: framework.NewCycleState()}

	// This client has no connection. No plugin uses one before the bind.
	var nowhere kubernetes.Clientset
	shared := newSharedInformers(&nowhere, s.frozenInformers(ctx), world.Gangs)
	shared.release()
	plugins := ownPlugins(Options{Profiles: world.Profiles, Tracker: world.Tracker, Gangs: world.Gangs}, newSelectedLabels())
	s.scheduler, err = scheduler.New(ctx, &nowhere, shared, nil, func(string) events.EventRecorderLogger { return &events.FakeRecorder{} },
		scheduler.WithComponentConfigVersion(cfg.APIVersion),
		scheduler.WithProfiles(cfg.Profiles...),
		scheduler.WithNodeInfoSnapshot(s.snapshot),
		scheduler.WithFrameworkOutOfTreeRegistry(plugins),
	)
	if err := errors.Join(err, shared.check()); err != nil {
		return err
	}
	if err := (&Scheduler{scheduler: s.scheduler, informers: shared}).WaitForSync(ctx); err != nil {
		return err
	}
	wrapProfiles(s.scheduler.Profiles, wrappedProfile{gangs: &gangCycles{}, refusal: &lastRefusal{}})
	actual := s.Nodes()
	if err := s.snapshot.StartMutations(); err != nil {
		return err
	}
	world.Tracker.SupposeDepartures(actual, func() { err = ask(s) })
	return err
}

// frozenInformers lists each kind once. The nodes and the bound pods are in the snapshot already.
func (s *Simulator) frozenInformers(ctx context.Context) InformerSource {
	made := map[string]toolscache.SharedIndexInformer{}
	return func(kind client.Object) (toolscache.SharedIndexInformer, error) {
		name := fmt.Sprintf("%T", kind)
		if made[name] != nil {
			return made[name], nil
		}
		list, err := s.frozenList(kind)
		if err != nil {
			return nil, err
		}
		source := frozenSource{ListWatch: &toolscache.ListWatch{
			ListWithContextFunc:  func(context.Context, metav1.ListOptions) (runtime.Object, error) { return list, nil },
			WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return watch.NewFake(), nil },
		}}
		indexers := toolscache.Indexers{toolscache.NamespaceIndex: toolscache.MetaNamespaceIndexFunc}
		made[name] = toolscache.NewSharedIndexInformer(source, kind, 0, indexers)
		go made[name].RunWithContext(ctx)
		return made[name], nil
	}
}

func (s *Simulator) frozenList(kind client.Object) (client.ObjectList, error) {
	switch kind.(type) {
	case *corev1.Node:
		return &corev1.NodeList{}, nil
	case *corev1.Pod:
		// The queue keeps the room of these.
		nominated := &corev1.PodList{}
		for _, pod := range s.world.Pods {
			if pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != "" {
				nominated.Items = append(nominated.Items, *pod)
			}
		}
		return nominated, nil
	default:
		return s.world.List(kind)
	}
}

// frozenSource makes an informer list, where it would otherwise wait for a watch to send the first objects.
type frozenSource struct{ *toolscache.ListWatch }

func (frozenSource) IsWatchListSemanticsUnSupported() bool { return true }

// Nodes is in order of name. Each has the pods that have been added, and lacks those that have been removed.
func (s *Simulator) Nodes() []fwk.NodeInfo {
	nodes, _ := s.snapshot.List() // a snapshot never fails
	return slices.SortedFunc(slices.Values(nodes), func(a, b fwk.NodeInfo) int { return strings.Compare(a.Node().Name, b.Node().Name) })
}

// Remove supposes that a bound pod is gone, until undo is called.
func (s *Simulator) Remove(ctx context.Context, pod *corev1.Pod) (undo func()) {
	if s.snapshot.RemovePod(klog.FromContext(ctx), pod, pod.Spec.NodeName) != nil {
		// Its node is not in the World.
		return func() {}
	}
	return func() {
		info, _ := framework.NewPodInfo(pod) // kube-scheduler too overlooks an affinity that does not parse
		_ = s.snapshot.AddPod(info, pod.Spec.NodeName)
	}
}
