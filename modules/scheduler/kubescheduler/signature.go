package kubescheduler

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/scheduler/numa"
)

// signingPlugin is the NUMA plugin, with a signature that lets more pods be batched.
//
// kube-scheduler batches only pods whose labels are all equal, and each Spark executor has a label of its own.
// A plugin's part of a signature replaces an earlier plugin's part of the same name.
// The filters that read labels always run, so a signature that is too coarse in them could only cost a better score.
type signingPlugin struct {
	*numa.TopologyMatch
	selected *selectedLabels
}

func (p signingPlugin) SignPod(ctx context.Context, pod *corev1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	fragments, status := p.TopologyMatch.SignPod(ctx, pod)
	return append(fragments, fwk.SignFragment{Key: fwk.LabelsSignerName, Value: p.selected.of(pod)}), status
}

// selectedLabels follows the label keys by which some pod's affinity or anti-affinity selects other pods.
type selectedLabels struct {
	mu    sync.RWMutex
	byPod map[types.UID][]string
	uses  map[string]int
}

func newSelectedLabels() *selectedLabels {
	return &selectedLabels{byPod: map[types.UID][]string{}, uses: map[string]int{}}
}

// of returns the pod's labels that can affect its ranking of the nodes.
func (s *selectedLabels) of(pod *corev1.Pod) map[string]string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	labels := map[string]string{}
	for key, value := range pod.Labels {
		if s.uses[key] > 0 {
			labels[key] = value
		}
	}
	return labels
}

// handler has no part for updates, as a pod's affinity cannot change.
func (s *selectedLabels) handler() toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { s.add(obj.(*corev1.Pod)) },
		DeleteFunc: func(obj any) {
			if missed, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
				obj = missed.Obj
			}
			if pod, ok := obj.(*corev1.Pod); ok {
				s.remove(pod.UID)
			}
		},
	}
}

func (s *selectedLabels) add(pod *corev1.Pod) {
	keys := keysSelectedBy(pod.Spec.Affinity)
	if len(keys) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byPod[pod.UID] = keys
	for _, key := range keys {
		s.uses[key]++
	}
}

func (s *selectedLabels) remove(uid types.UID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range s.byPod[uid] {
		s.uses[key]--
		if s.uses[key] == 0 {
			delete(s.uses, key)
		}
	}
	delete(s.byPod, uid)
}

func keysSelectedBy(affinity *corev1.Affinity) (keys []string) {
	if affinity == nil {
		return nil
	}
	var terms []corev1.PodAffinityTerm
	for _, rules := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		if rules == nil {
			continue
		}
		terms = append(terms, rules.RequiredDuringSchedulingIgnoredDuringExecution...)
		for _, weighted := range rules.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, weighted.PodAffinityTerm)
		}
	}
	for _, term := range terms {
		if term.LabelSelector == nil {
			continue
		}
		for key := range term.LabelSelector.MatchLabels {
			keys = append(keys, key)
		}
		for _, expression := range term.LabelSelector.MatchExpressions {
			keys = append(keys, expression.Key)
		}
	}
	return keys
}
