// Package lookup reads what the webhooks, the controller and the commands all need to know about the Kubernetes
// cluster around a RayCluster. No lookup holds a lock while it waits for the API server, so a slow one delays only
// its own caller.
package lookup

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

// CacheTimeout is how long to wait for a cache that is still loading, where there is another way to go on.
const CacheTimeout = time.Second

// Interface is the set of lookups. Client implements it.
type Interface interface {
	// CRDFields says which fields the installed RayCluster CRD has.
	CRDFields(context.Context) (profile.CRDFields, error)
	// CodeFlare finds the webhook of the CodeFlare operator.
	CodeFlare(context.Context) (CodeFlare, error)
	// LimitRanges lists the LimitRanges of a namespace.
	LimitRanges(ctx context.Context, namespace string) ([]corev1.LimitRange, error)
	// TokenSecretLacksKey is true if a Secret has the name that KubeRay uses for the token, but holds no token.
	TokenSecretLacksKey(context.Context, *rayv1.RayCluster) bool
	// IsOpenShift fails until the answer is known.
	IsOpenShift() (bool, error)
}

// Client looks things up in a cache and on the API server.
type Client struct {
	cache       client.Reader
	live        client.Reader
	isOpenShift func() (bool, error)
	lastCRD     atomic.Pointer[crdVersion]
}

// New returns the lookups of the daemon.
func New(cache, live client.Reader, openShift *OpenShift) *Client {
	return &Client{cache: cache, live: live, isOpenShift: openShift.Detected}
}

// ForCommand returns lookups for a command, which has no cache and does not look for OpenShift.
func ForCommand(live client.Reader) *Client {
	return &Client{cache: live, live: live, isOpenShift: func() (bool, error) { return false, nil }}
}

// IsOpenShift implements Interface.
func (c *Client) IsOpenShift() (bool, error) { return c.isOpenShift() }

// LimitRanges implements Interface.
func (c *Client) LimitRanges(ctx context.Context, namespace string) ([]corev1.LimitRange, error) {
	var list corev1.LimitRangeList
	if err := c.cache.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("list the namespace's LimitRanges: %w", err)
	}
	return list.Items, nil
}

// TokenSecretLacksKey implements Interface.
func (c *Client) TokenSecretLacksKey(ctx context.Context, cluster *rayv1.RayCluster) bool {
	var secret corev1.Secret
	err := c.live.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: profile.TokenSecretName(cluster)}, &secret)
	return err == nil && len(secret.Data[utils.RAY_AUTH_TOKEN_SECRET_KEY]) == 0
}

// Capabilities finds out what the Kubernetes cluster offers a new RayCluster.
func Capabilities(ctx context.Context, lookups Interface, cfg *settings.Config) (profile.Capabilities, error) {
	crd, err := lookups.CRDFields(ctx)
	if err != nil {
		return profile.Capabilities{}, err
	}
	isOpenShift, err := lookups.IsOpenShift()
	if err != nil {
		return profile.Capabilities{}, err
	}
	return profile.Capabilities{CRD: crd, OAuth: isOpenShift && cfg.WantsOAuth()}, nil
}

// Warnings returns what the author of a protected cluster should know. A lookup that fails only costs a warning.
func Warnings(
	ctx context.Context, lookups Interface, cluster *rayv1.RayCluster, prof profile.Profile, cfg *settings.Config,
) []string {
	isOpenShift, _ := lookups.IsOpenShift()
	in := profile.WarningInput{
		OAuth:               isOpenShift && cfg.WantsOAuth(),
		TokenSecretLacksKey: profile.NeedsTokenSecret(cluster, prof) && lookups.TokenSecretLacksKey(ctx, cluster),
	}
	if prof.Auth == profile.AuthNone {
		crd, err := lookups.CRDFields(ctx)
		in.CRDLacksAuthOptions = err == nil && !crd.AuthOptions
	}
	return profile.Warnings(cluster, prof, cfg, in)
}
