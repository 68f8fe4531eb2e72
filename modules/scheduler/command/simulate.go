package command

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/klog/v2"
	corehelper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/scheduler/gangs"
	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
)

// simulate runs the scheduler's own plugins on the snapshot. subjects are the pods that will be tried.
func (s *snapshot) simulate(ctx context.Context, subjects []*corev1.Pod, ask func(*kubescheduler.Simulator) error) error {
	// An earlier simulation has set this, and its goroutines may still be reading it.
	if !klog.Background().IsZero() {
		klog.SetLogger(logr.Discard())
	}
	if err := kubescheduler.FollowServerVersion(ctx, s.cluster.Discovery); err != nil {
		return err
	}
	kubescheduler.KeepOwnFeatures()
	return kubescheduler.Simulate(ctx, kubescheduler.World{
		Profiles: s.profiles,
		Tracker:  s.tracker,
		Gangs:    gangs.NewRegistry(s.profiles.Has, clock.RealClock{}),
		Nodes:    s.nodes,
		Pods:     slices.Concat(s.pods, s.sums),
		List:     func(kind client.Object) (client.ObjectList, error) { return s.listIfNeeded(ctx, kind, subjects) },
	}, ask)
}

// listIfNeeded leaves the list empty for a kind that can be large, and that none of the pods uses.
func (s *snapshot) listIfNeeded(ctx context.Context, kind client.Object, subjects []*corev1.Pod) (client.ObjectList, error) {
	gvk, err := s.cluster.GroupVersionKindFor(kind)
	if err != nil {
		return nil, err
	}
	obj, err := s.cluster.Scheme().New(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
	if err != nil {
		return nil, err
	}
	list := obj.(client.ObjectList)
	var needed bool
	switch {
	case gvk.Group == storagev1.GroupName, gvk.Kind == "PersistentVolume", gvk.Kind == "PersistentVolumeClaim":
		needed = slices.ContainsFunc(subjects, usesStorage)
	case gvk.Group == resourcev1.GroupName:
		needed = slices.ContainsFunc(subjects, mayUseClaims)
	case gvk.Kind == "Namespace":
		needed = true
	case gvk.Kind == "PodDisruptionBudget":
		// Only preemption reads these.
	default:
		needed = s.profiles.SpreadByOwner
	}
	if !needed {
		return list, nil
	}
	if err := s.cluster.ListOptional(ctx, list); err != nil {
		return nil, fmt.Errorf("list the %s objects of all namespaces: %w", gvk.Kind, err)
	}
	return list, nil
}

func usesStorage(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return !informers.IsLocalVolume(&v) })
}

// mayUseClaims includes extended resources, which a DeviceClass can stand for.
func mayUseClaims(pod *corev1.Pod) bool {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for name := range container.Resources.Requests {
			if corehelper.IsExtendedResourceName(name) {
				return true
			}
		}
	}
	return len(pod.Spec.ResourceClaims) > 0
}
