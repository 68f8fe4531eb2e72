package controller

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/resources"
)

// cookieSecretLength makes the cookie secret a valid AES key, which the OAuth proxy requires.
const cookieSecretLength = 32

// syncOpenShift keeps the Routes and what the OAuth proxy needs. On plain Kubernetes it does nothing.
func (r *RayClusterReconciler) syncOpenShift(
	ctx context.Context, cluster *rayv1.RayCluster, prof profile.Profile, exposure resources.Exposure,
) error {
	isOpenShift, err := r.IsOpenShift()
	if err != nil || !isOpenShift {
		return err
	}
	// Where admission does not enforce, anyone could write this profile and so be given the ClusterRoleBinding.
	if prof.Auth == profile.AuthOAuth && r.Config.WantsOAuth() && r.Config.Enforces(cluster.Namespace) {
		if err := r.syncProxy(ctx, cluster); err != nil {
			return err
		}
	}
	// Each endpoint is withdrawn even if the write for the other fails.
	dashboardErr := r.applyOrRemove(ctx, cluster, resources.DashboardRoute(cluster, r.Config), exposure.Routes)
	clientErr := r.applyOrRemove(ctx, cluster, resources.ClientRoute(cluster, r.Config), exposure.Routes && exposure.Client)
	return errors.Join(dashboardErr, clientErr)
}

func (r *RayClusterReconciler) syncProxy(ctx context.Context, cluster *rayv1.RayCluster) error {
	if !controllerutil.ContainsFinalizer(cluster, resources.OAuthFinalizer) {
		if err := clients.EditFinalizer(ctx, r.client, cluster, resources.OAuthFinalizer, controllerutil.AddFinalizer); err != nil {
			return fmt.Errorf("add the finalizer: %w", err)
		}
		r.actions.Record(cluster, "AddFinalizer", "to delete the ClusterRoleBinding of its OAuth proxy with it")
	}
	if err := r.children.Apply(ctx, cluster, resources.ProxyAccount(cluster)); err != nil {
		return err
	}
	if err := r.children.Apply(ctx, cluster, resources.ProxyService(cluster)); err != nil {
		return err
	}
	if err := r.syncCookieSecret(ctx, cluster); err != nil {
		return err
	}
	return r.syncBinding(ctx, cluster)
}

// syncCookieSecret never replaces a cookie secret, because that would log everyone out.
func (r *RayClusterReconciler) syncCookieSecret(ctx context.Context, cluster *rayv1.RayCluster) error {
	secret := &corev1.Secret{ObjectMeta: resources.ObjectMeta(cluster, profile.CookieSecretName(cluster))}
	found, err := r.children.Get(ctx, cluster, secret)
	if err != nil || len(secret.Data[profile.CookieKey]) > 0 {
		return err
	}
	random := rand.Text() + rand.Text()
	secret.Data = map[string][]byte{profile.CookieKey: []byte(random[:cookieSecretLength])}
	if err := r.storeSecret(ctx, cluster, secret, found); err != nil {
		return fmt.Errorf("store the cookie secret in Secret %s: %w", secret.Name, err)
	}
	action := "Create"
	if found {
		action = "Update"
	}
	r.actions.Record(secret, action, "the OAuth proxy of RayCluster "+cluster.Name+" had no cookie secret")
	return nil
}

func (r *RayClusterReconciler) syncBinding(ctx context.Context, cluster *rayv1.RayCluster) error {
	reason := "to let the OAuth proxy of RayCluster " + client.ObjectKeyFromObject(cluster).String() + " review tokens"
	wanted := resources.ProxyBinding(cluster)
	wanted.Labels[informers.ManagedLabel] = "true"

	stored := &rbacv1.ClusterRoleBinding{}
	err := r.client.Get(ctx, client.ObjectKeyFromObject(wanted), stored)
	if apierrors.IsNotFound(err) {
		if err := r.client.Create(ctx, wanted); err != nil {
			return client.IgnoreAlreadyExists(err)
		}
		r.actions.Record(wanted, "Create", reason)
		return nil
	}
	if err != nil || slices.Equal(stored.Subjects, wanted.Subjects) {
		return err
	}
	stored.Subjects = wanted.Subjects
	if err := r.client.Update(ctx, stored); err != nil {
		return err
	}
	r.actions.Record(stored, "Update", reason)
	return nil
}

// finalize deletes the OAuth proxy's binding, be it keelson's or the CodeFlare operator's, and removes the finalizer.
func (r *RayClusterReconciler) finalize(ctx context.Context, cluster *rayv1.RayCluster) error {
	if !controllerutil.ContainsFinalizer(cluster, resources.OAuthFinalizer) {
		return nil
	}
	// The CodeFlare operator adds the finalizer on plain Kubernetes too, where there is no binding.
	isOpenShift, err := r.IsOpenShift()
	if err != nil {
		return err
	}
	if isOpenShift {
		for _, name := range resources.ProxyBindingNames(cluster) {
			if err := r.deleteBinding(ctx, cluster, name); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("delete ClusterRoleBinding %s: %w", name, err)
			}
		}
	}
	if err := clients.EditFinalizer(ctx, r.client, cluster, resources.OAuthFinalizer, controllerutil.RemoveFinalizer); err != nil {
		return client.IgnoreNotFound(err)
	}
	r.actions.Record(cluster, "RemoveFinalizer", "no ClusterRoleBinding of its OAuth proxy is left")
	return nil
}

func (r *RayClusterReconciler) deleteBinding(ctx context.Context, cluster *rayv1.RayCluster, name string) error {
	binding := &rbacv1.ClusterRoleBinding{}
	if err := r.live.Get(ctx, client.ObjectKey{Name: name}, binding); err != nil {
		return err
	}
	if !resources.IsProxyBindingOf(binding, cluster) {
		return nil
	}
	if err := r.client.Delete(ctx, binding, client.Preconditions{UID: &binding.UID}); err != nil {
		return err
	}
	r.actions.Record(binding, "Delete", "RayCluster "+client.ObjectKeyFromObject(cluster).String()+" is being deleted")
	return nil
}
