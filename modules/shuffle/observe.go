package shuffle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/children"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// observation is one service's objects.
type observation struct {
	// want is nil while the ConfigMap has a problem.
	want    *rendered
	problem *problem

	set     *appsv1.StatefulSet // nil if absent
	members []member
	// deployments has an entry, perhaps nil, for each coordinator in the spec.
	deployments []*appsv1.Deployment
	// surplus are the coordinators beyond the spec's count.
	surplus         []*appsv1.Deployment
	coordinatorPods []*corev1.Pod
	file            exclusionFile
	teardown        bool

	// The rest is what Uniffle said. The two times bracket the questions to the servers.
	coordinators            coordinatorStates
	polledFrom, polledUntil time.Time
}

func (o *observation) member(uid types.UID) member {
	return o.members[slices.IndexFunc(o.members, func(m member) bool { return m.UID == uid })]
}

// jobsNeedServers reports whether a job may be running, and may ask a coordinator for a server for its next shuffle.
func (o *observation) jobsNeedServers() bool {
	noDeployments := !slices.ContainsFunc(o.deployments, func(d *appsv1.Deployment) bool { return d != nil })
	if o.teardown && noDeployments && len(o.coordinators) == 0 {
		return false
	}
	if !o.coordinators.anyAnswers() {
		return slices.ContainsFunc(o.members, member.mayBeInUse)
	}
	// The coordinators hear from every job, also from one that is between shuffles or on a silent server.
	return slices.ContainsFunc(o.members, member.busy) ||
		slices.ContainsFunc(o.coordinators, func(c coordinatorState) bool { return c.view.Apps > 0 })
}

func (r *reconciler) observe(ctx context.Context, rss *v1alpha1.RemoteShuffleService) (*observation, error) {
	o := &observation{teardown: rss.DeletionTimestamp != nil}
	set := &appsv1.StatefulSet{ObjectMeta: workload.Meta(rss, server.GenerateName(rss))}
	if found, err := r.children.Get(ctx, rss, set); err != nil {
		return nil, err
	} else if found {
		o.set = set
	}
	for i := range rss.Spec.Coordinator.Deployments() {
		deployment := &appsv1.Deployment{ObjectMeta: workload.Meta(rss, coordinator.GenerateNameByIndex(rss, i))}
		found, err := r.children.Get(ctx, rss, deployment)
		if _, taken := errors.AsType[*children.NameTakenError](err); err != nil && (!taken || !o.teardown) {
			return nil, err
		}
		if !found || err != nil {
			deployment = nil
		}
		o.deployments = append(o.deployments, deployment)
	}
	return o, errors.Join(r.observeSurplus(ctx, rss, o), r.observeConfig(ctx, rss, o), r.observePods(ctx, rss, o))
}

func (r *reconciler) observeSurplus(ctx context.Context, rss *v1alpha1.RemoteShuffleService, o *observation) error {
	var all appsv1.DeploymentList
	if err := r.client.List(ctx, &all, client.InNamespace(rss.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	for i := range all.Items {
		deployment := &all.Items[i]
		index, ok := coordinator.IndexOf(rss, deployment.Name)
		if ok && index >= len(o.deployments) && metav1.IsControlledBy(deployment, rss) {
			o.surplus = append(o.surplus, deployment.DeepCopy())
		}
	}
	return nil
}

// observeConfig reads live, as the cache holds no ConfigMap's body.
func (r *reconciler) observeConfig(ctx context.Context, rss *v1alpha1.RemoteShuffleService, o *observation) error {
	exclusions := &corev1.ConfigMap{}
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: rss.Namespace, Name: coordinator.GenerateName(rss)}, exclusions); err == nil {
		if metav1.IsControlledBy(exclusions, rss) {
			o.file = readExclusions(exclusions, coordinator.ExcludeKey(rss))
		} else if !o.teardown {
			return &children.NameTakenError{Kind: "ConfigMap", Name: exclusions.Name}
		}
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	user := &corev1.ConfigMap{}
	switch err := r.live.Get(ctx, client.ObjectKey{Namespace: rss.Namespace, Name: rss.Spec.ConfigMapName}, user); {
	case apierrors.IsNotFound(err):
		o.problem = &problem{"ConfigMapMissing", fmt.Sprintf("ConfigMap %s does not exist", rss.Spec.ConfigMapName)}
	case err != nil:
		return err
	default:
		if o.want, err = render(rss, user); err != nil {
			o.problem = &problem{"ConfigMapInvalid", fmt.Sprintf("ConfigMap %s: %v", user.Name, err)}
		}
	}
	return nil
}

func (r *reconciler) observePods(ctx context.Context, rss *v1alpha1.RemoteShuffleService, o *observation) error {
	var servers, coordinators corev1.PodList
	err := r.client.List(ctx, &coordinators, client.InNamespace(rss.Namespace), client.MatchingFields{accountField: coordinator.GenerateName(rss)})
	if len(rss.Status.Drains) > 0 || o.teardown {
		// A label that the cache does not show yet could outlive its exclusion.
		err = errors.Join(err, r.live.List(ctx, &servers, client.InNamespace(rss.Namespace),
			client.MatchingLabels(server.GenerateSelector(rss)), client.MatchingFieldsSelector{Selector: informers.UnfinishedPods()}))
	} else {
		err = errors.Join(err, r.client.List(ctx, &servers, client.InNamespace(rss.Namespace),
			client.MatchingLabels(server.GenerateSelector(rss)), client.MatchingFields{accountField: server.GenerateName(rss)}))
	}
	if err != nil {
		return fmt.Errorf("list pods: %w", err)
	}
	for i := range coordinators.Items {
		o.coordinatorPods = append(o.coordinatorPods, &coordinators.Items[i])
	}
	for i := range servers.Items {
		m, err := locate(ctx, r.client, r.live, &servers.Items[i])
		if err != nil {
			return err
		}
		if m.preempted, err = preemptorWaits(ctx, r.client, m.Pod); err != nil {
			return err
		}
		o.members = append(o.members, m)
	}
	slices.SortFunc(o.coordinatorPods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(o.members, func(a, b member) int { return strings.Compare(a.Name, b.Name) })
	return nil
}

// locate looks up a server's node. Only a live read may call it gone.
func locate(ctx context.Context, cache, live client.Reader, pod *corev1.Pod) (member, error) {
	m, node, key := member{Pod: pod, pollErr: errNotAsked}, &corev1.Node{}, client.ObjectKey{Name: pod.Spec.NodeName}
	if key.Name == "" {
		return m, nil
	}
	err := cache.Get(ctx, key, node, client.UnsafeDisableDeepCopy)
	if err != nil {
		node = &corev1.Node{}
		err = live.Get(ctx, key, node)
	}
	m.nodeGone, m.nodeLeaving = apierrors.IsNotFound(err), leaving(node)
	return m, client.IgnoreNotFound(err)
}
