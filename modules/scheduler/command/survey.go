package command

import (
	"context"
	"errors"
	"fmt"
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

// survey is the cluster as a scheduler that had just started would see it.
type survey struct {
	client   client.Client
	profiles *kubescheduler.Profiles
	tracker  *numa.Tracker
	nodes    []corev1.Node
	pods     []corev1.Pod
	// These two go by node.
	reports   map[string][]client.Object
	malformed map[string]error
}

func surveyWith(ctx context.Context, flags *kubeflags.Flags) (*survey, error) {
	in, err := module.Connect(ctx, flags)
	if err != nil {
		return nil, err
	}
	if in.ConfigErr != nil {
		return nil, in.ConfigErr
	}
	return takeSurvey(ctx, in, config.Settings[settings.Scheduler](in.Config, settings.ModuleName))
}

func takeSurvey(ctx context.Context, in module.Cluster, cfg settings.Scheduler) (s *survey, err error) {
	s = &survey{client: in, reports: map[string][]client.Object{}, malformed: map[string]error{}}
	profiles, err := kubescheduler.NewProfiles(cfg)
	if err != nil {
		return nil, err
	}
	if s.tracker, err = numa.NewTracker(profiles.NUMA, clock.RealClock{}); err != nil {
		return nil, err
	}
	var (
		allNodes corev1.NodeList
		pods     corev1.PodList
		cnrs     nodes.CustomNodeResourceList
		nrts     numa.NodeResourceTopologyList
	)
	if err := errors.Join(in.ListOptional(ctx, &cnrs), in.ListOptional(ctx, &nrts), s.client.List(ctx, &allNodes),
		s.client.List(ctx, &pods, client.MatchingFieldsSelector{Selector: informers.UnfinishedPods()})); err != nil {
		return nil, err
	}
	s.profiles, s.nodes, s.pods = profiles, allNodes.Items, pods.Items
	slices.SortFunc(s.nodes, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	for i := range s.nodes {
		s.tracker.SetNode(&s.nodes[i])
	}
	for i := range s.pods {
		s.tracker.SetPod(&s.pods[i])
	}
	note := func(report client.Object, fault error) {
		if s.reports[report.GetName()] = append(s.reports[report.GetName()], report); fault != nil {
			s.malformed[report.GetName()] = fault
		}
	}
	for i := range cnrs.Items {
		note(&cnrs.Items[i], s.tracker.SetCNR(&cnrs.Items[i]))
	}
	for i := range nrts.Items {
		note(&nrts.Items[i], s.tracker.SetNRT(&nrts.Items[i]))
	}
	s.tracker.MarkSynced()
	return s, nil
}

func (s *survey) keepNode(name string) error {
	if s.nodes = slices.DeleteFunc(s.nodes, func(n corev1.Node) bool { return n.Name != name }); len(s.nodes) == 0 {
		return fmt.Errorf("node %q not found", name)
	}
	return nil
}
