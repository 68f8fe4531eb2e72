package ray

import (
	"context"
	"fmt"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// surroundings is what admission asks of the rest of the cluster.
type surroundings interface {
	crdFields(context.Context) (crdFields, error)
	codeFlare(context.Context) (codeFlare, error)
	// tokenBlocked is true if a Secret has the name of the cluster's token, but no token.
	tokenBlocked(context.Context, *rayv1.RayCluster) bool
	limitRanges(ctx context.Context, namespace string) ([]corev1.LimitRange, error)
}

type apiSurroundings struct{ *definition }

func newSurroundings(cache, live client.Reader) apiSurroundings {
	return apiSurroundings{&definition{cache: cache, live: live}}
}

func (s apiSurroundings) codeFlare(ctx context.Context) (codeFlare, error) {
	return findCodeFlare(ctx, s.cache)
}

func (s apiSurroundings) tokenBlocked(ctx context.Context, cluster *rayv1.RayCluster) bool {
	var secret corev1.Secret
	return s.live.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: tokenSecretName(cluster)}, &secret) == nil &&
		len(secret.Data[utils.RAY_AUTH_TOKEN_SECRET_KEY]) == 0
}

func (s apiSurroundings) limitRanges(ctx context.Context, namespace string) ([]corev1.LimitRange, error) {
	var all corev1.LimitRangeList
	if err := s.cache.List(ctx, &all, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("list the namespace's LimitRanges: %w", err)
	}
	return all.Items, nil
}
