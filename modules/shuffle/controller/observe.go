package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/children"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/lenient"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/drain"
	"github.com/keelson-io/keelson/modules/shuffle/exclusion"
	"github.com/keelson-io/keelson/modules/shuffle/lookup"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/render"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// observation is one service's objects, and what its pods said when they were polled.
type observation struct {
	drain.State
	rss *v1alpha1.RemoteShuffleService

	// undecodable is true if rss lacks fields that could not be decoded. Its spec must then not be applied.
	undecodable bool
	// hasAutoscaler is read only for an undecodable service, whose spec cannot say who sets the number of servers.
	hasAutoscaler bool
	// want is nil if the workloads cannot be rendered, and specProblem then says why.
	want        *render.Workloads
	specProblem *problem

	// statefulSet is nil if it does not exist.
	statefulSet *appsv1.StatefulSet
	// deployments has an entry for each coordinator in the spec, which is nil if the Deployment does not exist.
	deployments []*appsv1.Deployment
	// surplusDeployments are the coordinators beyond the spec's count.
	surplusDeployments []*appsv1.Deployment
	coordinatorPods    []*corev1.Pod
	busyServers        []v1alpha1.ServerLoad
}

func (r *reconciler) observe(ctx context.Context, rss *v1alpha1.RemoteShuffleService) (*observation, error) {
	o := &observation{rss: rss, State: drain.State{Teardown: rss.DeletionTimestamp != nil}}
	for _, read := range []func(context.Context, *observation) error{
		r.readStatefulSet,
		r.readDeployments,
		r.readSurplusDeployments,
		r.readExclusionFile,
		r.readSpec,
		r.readCoordinatorPods,
		r.readServerPods,
	} {
		if err := read(ctx, o); err != nil {
			return nil, err
		}
	}
	return o, nil
}

func (r *reconciler) readStatefulSet(ctx context.Context, o *observation) error {
	set := &appsv1.StatefulSet{ObjectMeta: workload.Meta(o.rss, server.GenerateName(o.rss))}
	found, err := r.children.Get(ctx, o.rss, set)
	if found && err == nil {
		o.statefulSet = set
	}
	return err
}

func (r *reconciler) readDeployments(ctx context.Context, o *observation) error {
	for i := range o.rss.Spec.Coordinator.Deployments() {
		deployment := &appsv1.Deployment{ObjectMeta: workload.Meta(o.rss, coordinator.GenerateNameByIndex(o.rss, i))}
		found, err := r.children.Get(ctx, o.rss, deployment)
		_, nameTaken := errors.AsType[*children.NameTakenError](err)
		switch {
		case nameTaken && o.Teardown:
			// Someone else's Deployment must not keep our servers from being drained.
			deployment = nil
		case err != nil:
			return err
		case found:
			o.HasCoordinatorDeployment = true
		default:
			deployment = nil
		}
		o.deployments = append(o.deployments, deployment)
	}
	return nil
}

func (r *reconciler) readSurplusDeployments(ctx context.Context, o *observation) error {
	var all appsv1.DeploymentList
	if err := r.client.List(ctx, &all, client.InNamespace(o.rss.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	for i := range all.Items {
		deployment := &all.Items[i]
		index, ok := coordinator.IndexOf(o.rss, deployment.Name)
		if ok && index >= len(o.deployments) && metav1.IsControlledBy(deployment, o.rss) {
			o.surplusDeployments = append(o.surplusDeployments, deployment.DeepCopy())
		}
	}
	return nil
}

// readExclusionFile reads live, because the cache holds only the metadata of ConfigMaps.
func (r *reconciler) readExclusionFile(ctx context.Context, o *observation) error {
	configMap := &corev1.ConfigMap{}
	key := client.ObjectKey{Namespace: o.rss.Namespace, Name: coordinator.GenerateName(o.rss)}
	if err := r.live.Get(ctx, key, configMap); err != nil {
		return client.IgnoreNotFound(err)
	}
	switch {
	case metav1.IsControlledBy(configMap, o.rss):
		o.Exclusions = exclusion.Read(configMap, coordinator.ExcludeKey(o.rss))
	case !o.Teardown:
		return &children.NameTakenError{Kind: "ConfigMap", Name: configMap.Name}
	}
	return nil
}

// readSpec renders the workloads from the spec and the user's ConfigMap, or notes why it cannot.
func (r *reconciler) readSpec(ctx context.Context, o *observation) error {
	if fault := lenient.Fault(o.rss); fault != nil {
		return r.holdSpec(ctx, o, fault)
	}
	name := o.rss.Spec.ConfigMapName
	userConfig := &corev1.ConfigMap{}
	err := r.live.Get(ctx, client.ObjectKey{Namespace: o.rss.Namespace, Name: name}, userConfig)
	if apierrors.IsNotFound(err) {
		o.specProblem = problemf("ConfigMapMissing", "ConfigMap %s does not exist", name)
		return nil
	}
	if err != nil {
		return err
	}
	o.want, err = r.memories.of(o.rss).rendered.Service(o.rss, userConfig)
	if err != nil {
		o.specProblem = problemf("ConfigMapInvalid", "ConfigMap %s: %v", name, err)
	}
	return nil
}

// holdSpec prepares the pass over a service that could not be decoded in full.
func (r *reconciler) holdSpec(ctx context.Context, o *observation, fault error) error {
	o.undecodable = true
	o.specProblem = problemf(reasonUndecodable, "No part of the spec is applied until this is corrected: %v", fault)
	autoscaler := &autoscalingv2.HorizontalPodAutoscaler{}
	err := r.client.Get(ctx, client.ObjectKey{Namespace: o.rss.Namespace, Name: server.GenerateName(o.rss)}, autoscaler)
	// The spec may have lost its autoscaler in decoding, and the object may have been deleted. Either one is proof enough.
	autoscalerExists := err == nil && metav1.IsControlledBy(autoscaler, o.rss)
	o.hasAutoscaler = autoscalerExists || o.rss.Spec.ShuffleServer.Autoscaled()
	return client.IgnoreNotFound(err)
}

func (r *reconciler) readCoordinatorPods(ctx context.Context, o *observation) error {
	var pods corev1.PodList
	account := client.MatchingFields{serviceAccountIndex: coordinator.GenerateName(o.rss)}
	if err := r.client.List(ctx, &pods, client.InNamespace(o.rss.Namespace), account); err != nil {
		return fmt.Errorf("list pods: %w", err)
	}
	for i := range pods.Items {
		o.coordinatorPods = append(o.coordinatorPods, &pods.Items[i])
	}
	slices.SortFunc(o.coordinatorPods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return nil
}

func (r *reconciler) readServerPods(ctx context.Context, o *observation) error {
	pods, err := r.listServerPods(ctx, o)
	if err != nil {
		return fmt.Errorf("list pods: %w", err)
	}
	for i := range pods {
		s, err := lookup.Server(ctx, r.client, r.live, &pods[i])
		if err != nil {
			return err
		}
		s.NodeLeaving = s.NodeLeaving || r.drift.Has(s.Spec.NodeName)
		s.PreemptorWaiting, err = lookup.PreemptorWaiting(ctx, r.client, s.Pod)
		if err != nil {
			return err
		}
		o.Servers = append(o.Servers, s)
	}
	slices.SortFunc(o.Servers, func(a, b observed.Server) int { return strings.Compare(a.Name, b.Name) })
	return nil
}

func (r *reconciler) listServerPods(ctx context.Context, o *observation) ([]corev1.Pod, error) {
	var pods corev1.PodList
	namespace := client.InNamespace(o.rss.Namespace)
	selector := client.MatchingLabels(server.GenerateSelector(o.rss))
	if len(o.rss.Status.Drains) > 0 || o.Teardown {
		// If the cache did not show a released label yet, the label could stay after the server's exclusion is lifted.
		err := r.live.List(ctx, &pods, namespace, selector, client.MatchingFieldsSelector{Selector: informers.UnfinishedPods()})
		return pods.Items, err
	}
	err := r.client.List(ctx, &pods, namespace, selector, client.MatchingFields{serviceAccountIndex: server.GenerateName(o.rss)})
	return pods.Items, err
}
