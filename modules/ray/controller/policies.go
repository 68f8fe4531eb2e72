package controller

import (
	"context"
	"errors"
	"fmt"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/lenient"
	"github.com/keelson-io/keelson/modules/ray/lookup"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/resources"
)

// syncPolicies tries both policies even if one fails, so that the other role is still protected.
func (r *RayClusterReconciler) syncPolicies(
	ctx context.Context, cluster *rayv1.RayCluster, prof profile.Profile, in resources.PolicyInput,
) error {
	wanted := resources.WantsPolicies(cluster, r.Config)
	var errs []error
	for _, policy := range resources.Policies(cluster, prof, r.Config, in) {
		errs = append(errs, r.applyOrRemove(ctx, cluster, policy, wanted))
	}
	return errors.Join(errs...)
}

// readPolicyInput reads the part of the input without which the policies could be too wide.
func (r *RayClusterReconciler) readPolicyInput(
	ctx context.Context, cluster *rayv1.RayCluster,
) (resources.PolicyInput, error) {
	namespace := client.InNamespace(cluster.Namespace)
	var policies networkingv1.NetworkPolicyList
	if err := r.client.List(ctx, &policies, namespace, client.UnsafeDisableDeepCopy); err != nil {
		return resources.PolicyInput{}, fmt.Errorf("list the namespace's NetworkPolicies: %w", err)
	}
	var pods corev1.PodList
	ofCluster := client.MatchingFields{clusterIndex: cluster.Name}
	if err := r.client.List(ctx, &pods, namespace, ofCluster, client.UnsafeDisableDeepCopy); err != nil {
		return resources.PolicyInput{}, fmt.Errorf("list the cluster's pods: %w", err)
	}
	return resources.PolicyInput{
		Policies:         policies.Items,
		Pods:             pods.Items,
		KeelsonNamespace: string(r.namespace),
		Undecodable:      lenient.Fault(cluster) != nil,
	}, nil
}

// selectingJobs names the unfinished RayJobs that run on the cluster without owning it.
func (r *RayClusterReconciler) selectingJobs(ctx context.Context, cluster *rayv1.RayCluster) ([]string, error) {
	if !r.jobs.Installed() {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookup.CacheTimeout)
	defer cancel()
	var jobs rayv1.RayJobList
	if err := r.client.List(ctx, &jobs, client.InNamespace(cluster.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("list the namespace's RayJobs: %w", err)
	}
	var names []string
	for i := range jobs.Items {
		job := &jobs.Items[i]
		if selectedCluster(job) == cluster.Name && !rayv1.IsJobDeploymentTerminal(job.Status.JobDeploymentStatus) {
			names = append(names, job.Name)
		}
	}
	return names, nil
}

func selectedCluster(job *rayv1.RayJob) string {
	return job.Spec.ClusterSelector[utils.RayJobClusterSelectorKey]
}
