package command

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/drain"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/settings"
)

// serverOnNode is a server as its service's status shows it. A user's machine can seldom reach the pod itself.
type serverOnNode struct {
	*corev1.Pod
	service *v1alpha1.RemoteShuffleService
	load    v1alpha1.ServerLoad
	// drain is zero if the server is not draining.
	drain v1alpha1.Drain
}

// serviceReader reads each service once.
type serviceReader struct {
	cluster  module.Cluster
	services map[client.ObjectKey]*v1alpha1.RemoteShuffleService
}

func newServiceReader(cluster module.Cluster) serviceReader {
	return serviceReader{cluster: cluster, services: map[client.ObjectKey]*v1alpha1.RemoteShuffleService{}}
}

func (r serviceReader) serversAmong(ctx context.Context, pods []*corev1.Pod) (servers []serverOnNode, _ error) {
	for _, pod := range pods {
		name, named := strings.CutPrefix(pod.Spec.ServiceAccountName, server.NamePrefix)
		if !named || pod.Labels[server.Label] != "true" {
			continue
		}
		key := client.ObjectKey{Namespace: pod.Namespace, Name: name}
		if r.services[key] == nil {
			rss := &v1alpha1.RemoteShuffleService{}
			if err := r.cluster.Get(ctx, key, rss); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
				return nil, fmt.Errorf("read RemoteShuffleService %s: %w", key, err)
			}
			r.services[key] = rss
		}
		s := serverOnNode{Pod: pod, service: r.services[key]}
		s.load = loadOf(s.service, pod.Name)
		s.drain = drain.List(s.service.Status.Drains).ByUID()[pod.UID]
		servers = append(servers, s)
	}
	return servers, nil
}

// loadOf is zero for a server that was idle.
func loadOf(rss *v1alpha1.RemoteShuffleService, pod string) v1alpha1.ServerLoad {
	if i := slices.IndexFunc(rss.Status.BusyServers, func(load v1alpha1.ServerLoad) bool { return load.Pod == pod }); i >= 0 {
		return rss.Status.BusyServers[i]
	}
	return v1alpha1.ServerLoad{}
}

func (s serverOnNode) describeLoad() string {
	switch {
	case s.service.UID == "":
		return "has no RemoteShuffleService, so what it holds is unknown"
	case s.load.Unreachable:
		return "does not answer, so what it holds is unknown"
	case len(s.load.LargestApps) > 0:
		return fmt.Sprintf("holds %d app(s), of which the largest are %s", s.load.Apps, strings.Join(s.load.LargestApps, ", "))
	case s.load.Apps > 0:
		return fmt.Sprintf("holds %d app(s)", s.load.Apps)
	default:
		return "held no app at its last poll"
	}
}

// DescribeNode adds each server on the node, with its apps and its drain.
func DescribeNode(ctx context.Context, cluster module.Cluster, _ settings.Shuffle, node module.Node, findings *module.Findings) error {
	servers, err := newServiceReader(cluster).serversAmong(ctx, node.Pods)
	for _, s := range servers {
		*findings = append(*findings, module.Finding{
			Attention: s.load.Unreachable,
			Text:      fmt.Sprintf("server %s %s", module.NameOf(s.Pod), s.describeLoad()),
		})
		if s.drain.UID != "" {
			findings.Notef("it %s", describeDrain(s.drain))
		}
	}
	return err
}

// PlanDrain adds what each server's drain would wait for.
func PlanDrain(ctx context.Context, cluster module.Cluster, _ settings.Shuffle, plan *module.Drain) error {
	reader := newServiceReader(cluster)
	for _, node := range plan.Nodes {
		servers, err := reader.serversAmong(ctx, node.PodsToEvict())
		if err != nil {
			return err
		}
		for _, s := range servers {
			plan.Guarded = append(plan.Guarded, s.Namespace+"/"+server.GenerateName(s.service))
			plan.Add(node.Name, s.effect())
		}
	}
	return nil
}

func (s serverOnNode) effect() module.Effect {
	name := "shuffle server " + module.NameOf(s.Pod)
	forced := s.Annotations[server.ForceAnnotation] == "true"
	if forced || s.Labels[server.ReleasedLabel] != "" {
		return module.Effect{Severity: module.Harmless, Text: name + " is free to go"}
	}
	// An idle server that still takes work can get an app at any moment.
	effect := module.Effect{Severity: module.Waits, Weight: 1 + int(s.load.Apps), LosesData: true}
	effect.Text = name + " " + s.describeLoad()
	isLast := int(s.service.Status.WorkingServers) <= s.service.Spec.ShuffleServer.DataReplicas() && s.drain.Step != v1alpha1.StepEmptying
	switch ready := meta.FindStatusCondition(s.service.Status.Conditions, v1alpha1.ConditionReady); {
	case s.load.Unreachable:
		effect.Severity = module.Blocks
		effect.Text += "; to give up its data, annotate the pod " + server.ForceAnnotation + "=true"
	case ready != nil && ready.Reason == v1alpha1.ReasonCoordinatorUnreachable:
		effect.Severity = module.Blocks
		effect.Text += "; no drain can end: " + ready.Message
	case isLast:
		effect.Text += "; it is among the last that take work, and goes only once the service has no job at all"
	case s.load.Apps > 0:
		effect.Text += "; they must end first"
	default:
		effect.Text += "; it goes once coordinators have stopped assigning it, which takes seconds"
	}
	return effect
}
