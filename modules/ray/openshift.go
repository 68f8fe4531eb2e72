package ray

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	routev1 "github.com/openshift/api/route/v1"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/informers"
)

const (
	// oauthFinalizer guards the binding, which no namespaced object can own. CodeFlare's clusters have it too.
	oauthFinalizer        = "ray.openshift.ai/oauth-finalizer"
	clusterNamespaceLabel = "ray.openshift.ai/cluster-namespace"
	delegatorRole         = "system:auth-delegator"
)

// servesRoutes never takes a failed discovery for plain Kubernetes.
func servesRoutes(apis discovery.ServerGroupsInterface) (bool, error) {
	var groups *metav1.APIGroupList
	if err := retry.OnError(retry.DefaultBackoff, func(error) bool { return true }, func() (err error) {
		groups, err = apis.ServerGroups()
		return err
	}); err != nil {
		return false, fmt.Errorf("find out whether this is OpenShift: %w", err)
	}
	return slices.ContainsFunc(groups.Groups, func(g metav1.APIGroup) bool { return g.Name == routev1.GroupName }), nil
}

// syncProxy keeps what the OAuth proxy needs to start.
func (r *RayClusterReconciler) syncProxy(ctx context.Context, cluster *rayv1.RayCluster) error {
	if err := r.editFinalizer(ctx, cluster, controllerutil.AddFinalizer); err != nil {
		return err
	}
	account := &corev1.ServiceAccount{ObjectMeta: childMeta(cluster, proxyAccountName(cluster))}
	account.Annotations = map[string]string{"serviceaccounts.openshift.io/oauth-redirectreference.first": fmt.Sprintf(
		`{"kind":"OAuthRedirectReference","apiVersion":"v1","reference":{"kind":"Route","name":%q}}`, dashboardPrefix+cluster.Name)}
	if err := r.children.Apply(ctx, cluster, account); err != nil {
		return err
	}
	return errors.Join(r.children.Apply(ctx, cluster, proxyService(cluster)), r.syncCookie(ctx, cluster), r.syncBinding(ctx, cluster))
}

func proxyService(cluster *rayv1.RayCluster) *corev1.Service {
	service := &corev1.Service{ObjectMeta: childMeta(cluster, hashed(cluster.Name+"-oauth")), Spec: corev1.ServiceSpec{
		Selector: map[string]string{utils.RayClusterLabelKey: cluster.Name, utils.RayNodeTypeLabelKey: string(rayv1.HeadNode)},
		Ports:    []corev1.ServicePort{{Name: proxyName, Protocol: corev1.ProtocolTCP, Port: 443, TargetPort: intstr.FromString(proxyName)}},
	}}
	if extra := len(service.Name) - 63; extra > 0 {
		service.Name = cluster.Name[:len(cluster.Name)-extra] + service.Name[len(cluster.Name):]
	}
	service.Annotations = map[string]string{"service.beta.openshift.io/serving-cert-secret-name": proxyCertName(cluster)}
	return service
}

// syncCookie never replaces the secret, as that would log everyone out.
func (r *RayClusterReconciler) syncCookie(ctx context.Context, cluster *rayv1.RayCluster) error {
	secret := &corev1.Secret{ObjectMeta: childMeta(cluster, cookieSecretName(cluster))}
	found, err := r.children.Get(ctx, cluster, secret)
	if err != nil || len(secret.Data[cookieKey]) > 0 {
		return err
	}
	secret.Data = map[string][]byte{cookieKey: []byte((rand.Text() + rand.Text())[:32])}
	return r.storeSecret(ctx, cluster, secret, found)
}

// bindingName has a colon, which no name or namespace can, so that it is one cluster's alone.
func bindingName(cluster *rayv1.RayCluster) string {
	return "keelson-ray-auth:" + cluster.Namespace + ":" + cluster.Name
}

func (r *RayClusterReconciler) syncBinding(ctx context.Context, cluster *rayv1.RayCluster) error {
	want := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: bindingName(cluster), Labels: map[string]string{
			informers.ManagedLabel: "true", clusterNameLabel: cluster.Name, clusterNamespaceLabel: cluster.Namespace,
		}},
		RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: delegatorRole},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: cluster.Namespace, Name: proxyAccountName(cluster)}},
	}
	stored := &rbacv1.ClusterRoleBinding{}
	switch err := r.client.Get(ctx, client.ObjectKeyFromObject(want), stored); {
	case apierrors.IsNotFound(err):
		return client.IgnoreAlreadyExists(r.client.Create(ctx, want))
	case err != nil || slices.Equal(stored.Subjects, want.Subjects):
		return err
	}
	stored.Subjects = want.Subjects
	return r.client.Update(ctx, stored)
}

func (r *RayClusterReconciler) syncRoutes(ctx context.Context, cluster *rayv1.RayCluster, open exposure) error {
	route := func(prefix, service, port string, tls routev1.TLSConfig) *routev1.Route {
		return &routev1.Route{ObjectMeta: childMeta(cluster, prefix+cluster.Name), Spec: routev1.RouteSpec{
			Host: publicHost(prefix, cluster, r.Config.IngressDomain), TLS: &tls,
			To:   routev1.RouteTargetReference{Kind: "Service", Name: service, Weight: new(int32(100))},
			Port: &routev1.RoutePort{TargetPort: intstr.FromString(port)},
		}}
	}
	return errors.Join(
		r.keepIf(ctx, open.routes, cluster, route(dashboardPrefix, proxyService(cluster).Name, proxyName, routev1.TLSConfig{
			Termination: routev1.TLSTerminationReencrypt, InsecureEdgeTerminationPolicy: routev1.InsecureEdgeTerminationPolicyRedirect,
		})),
		r.keepIf(ctx, open.routes && open.client, cluster, route(clientPrefix, headService(cluster), utils.ClientPortName, routev1.TLSConfig{Termination: routev1.TLSTerminationPassthrough})))
}

// finalize deletes the binding, under our name or either of CodeFlare's.
func (r *RayClusterReconciler) finalize(ctx context.Context, cluster *rayv1.RayCluster) error {
	theirs := cluster.Name + "-" + cluster.Namespace + "-auth"
	for _, name := range []string{bindingName(cluster), theirs, hashed(theirs)} {
		if !r.IsOpenShift || !controllerutil.ContainsFinalizer(cluster, oauthFinalizer) {
			break
		}
		binding := &rbacv1.ClusterRoleBinding{}
		err := r.live.Get(ctx, client.ObjectKey{Name: name}, binding)
		// CodeFlare's names collide, so the binding may be another cluster's.
		if err == nil && binding.RoleRef.Name == delegatorRole && len(binding.Subjects) == 1 && binding.Subjects[0].Namespace == cluster.Namespace &&
			slices.Contains([]string{proxyAccountName(cluster), cluster.Name + "-oauth-proxy"}, binding.Subjects[0].Name) {
			err = r.client.Delete(ctx, binding, client.Preconditions{UID: &binding.UID})
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return client.IgnoreNotFound(r.editFinalizer(ctx, cluster, controllerutil.RemoveFinalizer))
}

// editFinalizer patches, since an update would drop the fields that our types lack.
func (r *RayClusterReconciler) editFinalizer(ctx context.Context, cluster *rayv1.RayCluster, edit func(client.Object, string) bool) error {
	edited := cluster.DeepCopy()
	if !edit(edited, oauthFinalizer) {
		return nil
	}
	return r.client.Patch(ctx, edited, clients.MergeFromWithOptimisticLock(cluster))
}
