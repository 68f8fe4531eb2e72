package command

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// snapshot is the cluster, or some of its nodes, as a scheduler that had just started would see it.
type snapshot struct {
	cluster  module.Cluster
	profiles *kubescheduler.Profiles
	tracker  *numa.Tracker
	// nodes is in order of name.
	nodes []*corev1.Node
	// pods has those that have not finished, except for the background, which is in sums.
	pods, sums []*corev1.Pod
	// names has every pod, by the UID that the kubelet knows.
	names map[types.UID]string
	// These two are by node name.
	writes    map[string][]reportWrite
	malformed map[string]error
}

// reportWrite is one writer's last write of a report.
type reportWrite struct {
	metav1.ManagedFieldsEntry
	ofCNR bool
}

// connect uses the configuration of the keelson that is installed in the cluster.
func connect(ctx context.Context, flags *kubeflags.Flags) (module.Cluster, settings.Scheduler, error) {
	cluster, err := module.Connect(ctx, flags)
	if err != nil {
		return cluster, settings.Scheduler{}, err
	}
	return cluster, config.Settings[settings.Scheduler](cluster.Config, settings.ModuleName), cluster.ConfigErr
}

func newSnapshot(cluster module.Cluster, cfg settings.Scheduler) (*snapshot, error) {
	profiles, err := kubescheduler.NewProfiles(cfg)
	if err != nil {
		return nil, err
	}
	tracker, err := numa.NewTracker(profiles.NUMA, clock.RealClock{})
	if err != nil {
		return nil, err
	}
	tracker.AssumeQuietNodes()
	return &snapshot{
		cluster:   cluster,
		profiles:  profiles,
		tracker:   tracker,
		names:     map[types.UID]string{},
		writes:    map[string][]reportWrite{},
		malformed: map[string]error{},
	}, nil
}

// takeSnapshot reads the whole cluster.
func takeSnapshot(ctx context.Context, cluster module.Cluster, cfg settings.Scheduler, f focus) (*snapshot, error) {
	s, err := newSnapshot(cluster, cfg)
	if err != nil {
		return nil, err
	}
	var reading errgroup.Group
	reading.Go(func() (err error) {
		s.nodes, err = cluster.Nodes(ctx, labels.Everything())
		return err
	})
	reading.Go(func() error { return s.loadReports(ctx) })
	// Reports are read before pods, so that no report is of a pod that is newer than the list of pods. Nothing goes to a drained node.
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	return s, s.loadPods(ctx, f, fields.Everything())
}

// takeSnapshotOf reads a few nodes, one by one. None may be among the drained ones, which it adds.
func takeSnapshotOf(ctx context.Context, cluster module.Cluster, cfg settings.Scheduler, f focus, few ...*corev1.Node) (*snapshot, error) {
	s, err := newSnapshot(cluster, cfg)
	if err != nil {
		return nil, err
	}
	var selectors []fields.Selector
	for _, node := range few {
		s.nodes = append(s.nodes, node.DeepCopy())
		if err := s.loadReports(ctx, client.MatchingFields{"metadata.name": node.Name}); err != nil {
			return nil, err
		}
		selectors = append(selectors, fields.OneTermEqualSelector("spec.nodeName", node.Name))
	}
	for _, node := range f.drained {
		s.nodes = append(s.nodes, node.DeepCopy())
	}
	if len(f.subjects) > 0 {
		// A pending pod may have been nominated for one of the nodes.
		selectors = append(selectors, fields.OneTermEqualSelector("spec.nodeName", ""))
	}
	return s, s.loadPods(ctx, f, selectors...)
}

// loadPods takes selectors that have no pod in common.
func (s *snapshot) loadPods(ctx context.Context, f focus, selectors ...fields.Selector) error {
	for _, node := range s.nodes {
		s.tracker.SetNode(node)
	}
	rest := newBackground(f, len(s.nodes))
	// Default spread constraints select pods by their owners.
	rest.keepAll = rest.keepAll || (s.profiles.SpreadByOwner && len(f.subjects) > 0)
	drained := sets.New[string]()
	for _, node := range f.drained {
		drained.Insert(node.Name)
		for _, pod := range node.Pods {
			s.tracker.SetPod(pod)
			if !rest.subjects[module.NameOf(pod)] {
				rest.add(pod)
			}
		}
	}
	for _, selector := range selectors {
		err := s.cluster.EachPod(ctx, selector, func(pod *corev1.Pod) {
			// To leave these out by a selector costs the API server more than to send them.
			if drained.Has(pod.Spec.NodeName) {
				return
			}
			s.tracker.SetPod(pod)
			s.names[kubelet.UIDOf(pod)] = module.NameOf(pod)
			rest.add(pod)
		})
		if err != nil {
			return err
		}
	}
	s.tracker.MarkSynced()
	s.pods, s.sums = rest.finish(s.nodes)
	return nil
}

func (s *snapshot) loadReports(ctx context.Context, options ...client.ListOption) error {
	err := module.EachPage(ctx, s.cluster, func(page *nodes.CustomNodeResourceList) {
		for i := range page.Items {
			s.addReport(&page.Items[i], true, s.tracker.SetCNR(&page.Items[i]))
		}
	}, options...)
	if err != nil {
		return fmt.Errorf("list CustomNodeResources: %w", err)
	}
	err = module.EachPage(ctx, s.cluster, func(page *numa.NodeResourceTopologyList) {
		for i := range page.Items {
			s.addReport(&page.Items[i], false, s.tracker.SetNRT(&page.Items[i]))
		}
	}, options...)
	if err != nil {
		return fmt.Errorf("list NodeResourceTopologies: %w", err)
	}
	return nil
}

func (s *snapshot) addReport(report client.Object, isCNR bool, parseErr error) {
	node := report.GetName()
	for _, write := range report.GetManagedFields() {
		if write.Time != nil {
			write.FieldsV1 = nil
			s.writes[node] = append(s.writes[node], reportWrite{ManagedFieldsEntry: write, ofCNR: isCNR})
		}
	}
	if parseErr != nil {
		s.malformed[node] = parseErr
	}
}

// schedules reports whether the pod asks for one of keelson's profiles.
func (s *snapshot) schedules(pod *corev1.Pod) bool { return s.profiles.Has(pod.Spec.SchedulerName) }
