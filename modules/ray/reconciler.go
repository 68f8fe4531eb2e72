package ray

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson-io/keelson/modules/platform/children"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/crd"
	"github.com/keelson-io/keelson/modules/platform/self"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// RayClusterReconciler keeps each protected cluster's NetworkPolicies, its CA and what is published.
type RayClusterReconciler struct {
	Config      *KubeRayConfiguration
	IsOpenShift bool

	client     client.Client
	live       client.Reader
	dashboards http.RoundTripper
	namespace  self.Namespace
	clusters   *crd.Kind
	jobs       *crd.Kind
	operators  *operatorFinder
	around     surroundings
	advised    *lru.Cache
	children   *children.Writer
	events     events.EventRecorder
	clock      clock.PassiveClock
}

// maxRemembered bounds the memory of advice and of access reviews. What is forgotten is only done again.
const maxRemembered = 10_000

func newReconciler(cached clients.Cached, live clients.Live, kube clients.Fenced, writer *children.Writer, recorder events.EventRecorder, crds *crd.Watcher, cfg *KubeRayConfiguration, namespace self.Namespace, clk clock.WithTicker) (*RayClusterReconciler, error) {
	clusters, clustersErr := crds.Kind(rayv1.GroupVersion.WithResource("rayclusters"), &rayv1.RayCluster{})
	jobs, jobsErr := crds.Kind(rayv1.GroupVersion.WithResource("rayjobs"), &rayv1.RayJob{})
	openShift, err := servesRoutes(kube.Discovery())
	return &RayClusterReconciler{
		Config:      cfg,
		IsOpenShift: openShift,
		client:      cached,
		live:        live,
		dashboards:  &http.Transport{DisableKeepAlives: true},
		namespace:   namespace,
		clusters:    clusters,
		jobs:        jobs,
		children:    writer,
		operators:   &operatorFinder{client: cached, clock: clk, reviews: lru.New(maxRemembered)},
		around:      newSurroundings(cached, live),
		advised:     lru.New(maxRemembered),
		events:      recorder,
		clock:       clk,
	}, errors.Join(clustersErr, jobsErr, err)
}

// Reconcile follows the cluster's stored profile, not the current configuration.
func (r *RayClusterReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	cluster := &rayv1.RayCluster{}
	found, err := r.clusters.Get(ctx, req.NamespacedName, cluster)
	other, lookErr := findCodeFlare(ctx, r.client)
	if err = errors.Join(err, lookErr); err != nil {
		return reconcile.Result{}, err
	}
	var again time.Duration
	oauth := r.IsOpenShift && wantsOAuth(r.Config)
	switch prof, ours := storedProfile(cluster); {
	case other.inCharge && (ours || cluster.DeletionTimestamp != nil):
		// Its reconciler takes every cluster, and its objects have the names of ours.
		r.events.Eventf(cluster, nil, corev1.EventTypeWarning, "UpstreamOperatorLive", "Protect", "%s", other)
		again = codeFlareCheck
	case cluster.DeletionTimestamp != nil:
		err = r.finalize(ctx, cluster)
	case !found || !ours || runsElsewhere(cluster):
		r.children.Forget(req.NamespacedName)
		if found && !runsElsewhere(cluster) && selects(r.Config, cluster.Namespace) && !enforces(r.Config, cluster.Namespace) {
			r.advise(cluster, func() []string {
				crd, _ := r.around.crdFields(ctx) // without it, the advice only promises less
				return []string{notEnforced(cluster, decideProfile(cluster, r.Config, oauth, crd), r.Config)}
			})
		}
	default:
		r.advise(cluster, func() []string { return advice(ctx, cluster, prof, r.Config, r.around, oauth) })
		again, err = r.sync(ctx, cluster, prof)
	}
	if taken, ok := errors.AsType[*children.NameTakenError](err); ok {
		r.events.Eventf(cluster, nil, corev1.EventTypeWarning, "NameTaken", "Protect", "%v", taken)
		return reconcile.Result{RequeueAfter: time.Minute}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

// sync stops at the first failure, so that nothing starts or is published before the policies exist.
func (r *RayClusterReconciler) sync(ctx context.Context, cluster *rayv1.RayCluster, prof profile) (again time.Duration, err error) {
	in, err := r.readPolicyInput(ctx, cluster)
	if err != nil {
		return 0, err
	}
	var reverify, lookAgain time.Duration
	if publishesItself(cluster, prof) && cluster.Status.Head.PodIP != "" {
		in.verified, reverify = r.verify(ctx, cluster)
	}
	// Not finding these makes the policies stricter, so it holds up nothing else.
	operators, unsure, operatorErr := r.operators.namespacesFor(ctx, cluster.Namespace)
	jobs, jobsErr := r.selectingJobs(ctx, cluster)
	in.operators, in.jobs = operators, jobs
	if unsure {
		lookAgain = reviewLifetime
	}
	wanted := wantsPolicies(cluster) && layersIn(r.Config, cluster.Namespace).policies != settings.RayPoliciesNone
	for _, policy := range policies(cluster, prof, r.Config, in) {
		err = errors.Join(err, r.keepIf(ctx, wanted, cluster, policy))
	}
	if err == nil && prof.TLS == tlsKeelson {
		again, err = r.syncCA(ctx, cluster)
	}
	// Elsewhere anyone could write this profile, and so earn the binding.
	if err == nil && r.IsOpenShift && prof.Auth == authOAuth && wantsOAuth(r.Config) && enforces(r.Config, cluster.Namespace) {
		err = r.syncProxy(ctx, cluster)
	}
	open := exposureOf(cluster, prof, r.Config)
	if err == nil && r.IsOpenShift {
		err = r.syncRoutes(ctx, cluster, open)
	}
	if err != nil {
		return 0, err
	}
	sooner, err := r.syncIngresses(ctx, cluster, open)
	return cmp.Or(reverify, sooner, lookAgain, again), errors.Join(err, operatorErr, jobsErr)
}

func (r *RayClusterReconciler) readPolicyInput(ctx context.Context, cluster *rayv1.RayCluster) (policyInput, error) {
	var others networkingv1.NetworkPolicyList
	var pods corev1.PodList
	here := client.InNamespace(cluster.Namespace)
	err := errors.Join(
		r.client.List(ctx, &others, here, client.UnsafeDisableDeepCopy),
		r.client.List(ctx, &pods, here, client.MatchingFields{clusterField: cluster.Name}, client.UnsafeDisableDeepCopy),
	)
	return policyInput{others: others.Items, pods: pods.Items, keelson: r.namespace}, err
}

// selectingJobs names the unfinished RayJobs that run on the cluster without owning it.
func (r *RayClusterReconciler) selectingJobs(ctx context.Context, cluster *rayv1.RayCluster) (names []string, _ error) {
	if !r.jobs.Installed() {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, cachePatience)
	defer cancel()
	var jobs rayv1.RayJobList
	err := r.client.List(ctx, &jobs, client.InNamespace(cluster.Namespace), client.UnsafeDisableDeepCopy)
	for i := range jobs.Items {
		job := &jobs.Items[i]
		if job.Spec.ClusterSelector[utils.RayJobClusterSelectorKey] == cluster.Name && !rayv1.IsJobDeploymentTerminal(job.Status.JobDeploymentStatus) {
			names = append(names, job.Name)
		}
	}
	return names, err
}

func (r *RayClusterReconciler) keepIf(ctx context.Context, wanted bool, cluster *rayv1.RayCluster, child client.Object) error {
	if wanted {
		return r.children.Apply(ctx, cluster, child)
	}
	return r.children.Remove(ctx, cluster, child)
}

// storeSecret never applies, which could overwrite a key that pods already trust.
func (r *RayClusterReconciler) storeSecret(ctx context.Context, cluster *rayv1.RayCluster, secret *corev1.Secret, exists bool) error {
	metav1.SetMetaDataLabel(&secret.ObjectMeta, clusterNameLabel, cluster.Name)
	if err := r.children.Claim(cluster, secret); err != nil {
		return err
	}
	if exists {
		return r.client.Update(ctx, secret)
	}
	return r.client.Create(ctx, secret)
}
