package command

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// snapshot is the cluster as a scheduler that had just started would see it.
type snapshot struct {
	cluster  module.Cluster
	profiles *kubescheduler.Profiles
	tracker  *numa.Tracker
	// nodes is in order of name.
	nodes []corev1.Node
	// pods has those that have not finished.
	pods []corev1.Pod
	// These two are by node name.
	reports   map[string][]client.Object
	malformed map[string]error
}

// connectAndSnapshot uses the configuration of the keelson that is installed in the cluster.
func connectAndSnapshot(ctx context.Context, flags *kubeflags.Flags) (*snapshot, error) {
	cluster, err := module.Connect(ctx, flags)
	if err != nil {
		return nil, err
	}
	if cluster.ConfigErr != nil {
		return nil, cluster.ConfigErr
	}
	return takeSnapshot(ctx, cluster, config.Settings[settings.Scheduler](cluster.Config, settings.ModuleName))
}

func takeSnapshot(ctx context.Context, cluster module.Cluster, cfg settings.Scheduler) (*snapshot, error) {
	profiles, err := kubescheduler.NewProfiles(cfg)
	if err != nil {
		return nil, err
	}
	tracker, err := numa.NewTracker(profiles.NUMA, clock.RealClock{})
	if err != nil {
		return nil, err
	}
	s := &snapshot{
		cluster:   cluster,
		profiles:  profiles,
		tracker:   tracker,
		reports:   map[string][]client.Object{},
		malformed: map[string]error{},
	}
	// Reports are read before pods, so that no report is of a pod that is newer than the list of pods.
	if err := s.loadReports(ctx); err != nil {
		return nil, err
	}
	if err := s.loadNodes(ctx); err != nil {
		return nil, err
	}
	if err := s.loadPods(ctx); err != nil {
		return nil, err
	}
	tracker.MarkSynced()
	return s, nil
}

func (s *snapshot) loadReports(ctx context.Context) error {
	var cnrs nodes.CustomNodeResourceList
	if err := s.cluster.ListOptional(ctx, &cnrs); err != nil {
		return err
	}
	for i := range cnrs.Items {
		parseErr := s.tracker.SetCNR(&cnrs.Items[i])
		s.addReport(&cnrs.Items[i], parseErr)
	}
	var nrts numa.NodeResourceTopologyList
	if err := s.cluster.ListOptional(ctx, &nrts); err != nil {
		return err
	}
	for i := range nrts.Items {
		parseErr := s.tracker.SetNRT(&nrts.Items[i])
		s.addReport(&nrts.Items[i], parseErr)
	}
	return nil
}

func (s *snapshot) addReport(report client.Object, parseErr error) {
	node := report.GetName()
	s.reports[node] = append(s.reports[node], report)
	if parseErr != nil {
		s.malformed[node] = parseErr
	}
}

func (s *snapshot) loadNodes(ctx context.Context) error {
	var list corev1.NodeList
	if err := s.cluster.List(ctx, &list); err != nil {
		return err
	}
	s.nodes = list.Items
	slices.SortFunc(s.nodes, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	for i := range s.nodes {
		s.tracker.SetNode(&s.nodes[i])
	}
	return nil
}

func (s *snapshot) loadPods(ctx context.Context) error {
	var list corev1.PodList
	if err := s.cluster.List(ctx, &list, client.MatchingFieldsSelector{Selector: informers.UnfinishedPods()}); err != nil {
		return err
	}
	s.pods = list.Items
	for i := range s.pods {
		s.tracker.SetPod(&s.pods[i])
	}
	return nil
}

// schedules reports whether the pod asks for one of keelson's profiles.
func (s *snapshot) schedules(pod *corev1.Pod) bool {
	_, ours := s.profiles.Scoring[pod.Spec.SchedulerName]
	return ours
}
