package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/self"
)

const (
	// probeAccount may only get nodes/healthz, so a node gains nothing from its token.
	probeAccount  = "keelson-kubelet-probe"
	tokenLifetime = 10 * time.Minute
	probeWorkers  = 32
)

// probes keeps the latest answer of each kubelet that an agent asks to have probed.
type probes struct {
	agents   []*agent
	period   time.Duration
	client   client.Client
	nodes    nodes.Registry
	prober   *nodes.Prober
	reporter *reporter
	account  *corev1.ServiceAccount
	token    authenticationv1.TokenRequestStatus
	latest   atomic.Pointer[map[types.UID]nodes.Health]
}

func newProbes(cfg settings.Lifecycle, agents []*agent, registry nodes.Registry, cached clients.Cached, clusterCA clients.ClusterCA, log logr.Logger, namespace self.Namespace, r *reporter) (*probes, error) {
	p := &probes{
		agents: slices.DeleteFunc(slices.Clone(agents), func(a *agent) bool { return !a.ProbeKubelet }),
		period: cfg.KubeletProbe.Period.Duration, client: cached, nodes: registry, reporter: r,
		account: &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: string(namespace), Name: probeAccount}},
	}
	if p.latest.Store(&map[types.UID]nodes.Health{}); len(p.agents) == 0 {
		return p, nil
	}
	// Only the CA is taken from our own connection, never a credential.
	trust := rest.TLSClientConfig{CAFile: clusterCA.File, CAData: clusterCA.Data}
	if probe := cfg.KubeletProbe; probe.CAFile != "" || probe.InsecureSkipTLSVerify {
		trust = rest.TLSClientConfig{CAFile: probe.CAFile, Insecure: probe.InsecureSkipTLSVerify}
	}
	if trust.Insecure {
		log.Info("Kubelets' certificates are not verified, as kubeletProbe.insecureSkipTLSVerify is set")
	}
	verify, err := rest.TLSConfigFor(&rest.Config{TLSClientConfig: trust})
	if err != nil {
		return nil, fmt.Errorf("modules.lifecycle.kubeletProbe.caFile: %w", err)
	}
	p.prober = nodes.NewProber(registry, verify, cfg.KubeletProbe.Timeout.Duration, cfg.KubeletProbe.AllowLoopback)
	return p, nil
}

func (p *probes) results() map[types.UID]nodes.Health { return *p.latest.Load() }

// run is for the leader.
func (p *probes) run(ctx context.Context, changed func()) {
	if len(p.agents) == 0 {
		return
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		all, err := p.nodes.List(ctx, metav1.ListOptions{})
		if err != nil {
			return
		}
		if found := p.round(ctx, all.Items); ctx.Err() == nil && !maps.Equal(found, *p.latest.Swap(&found)) {
			changed()
		}
	}, p.period)
}

func (p *probes) round(ctx context.Context, all []corev1.Node) map[types.UID]nodes.Health {
	all = slices.DeleteFunc(all, func(node corev1.Node) bool {
		return !slices.ContainsFunc(p.agents, func(a *agent) bool { return a.covers(&node) })
	})
	var mu sync.Mutex
	before, found, tokenErr := p.results(), map[types.UID]nodes.Health{}, p.renewToken(ctx)
	workqueue.ParallelizeUntil(ctx, probeWorkers, len(all), func(i int) {
		node, health, err := &all[i], nodes.Unknown, tokenErr
		if err == nil {
			health, err = p.prober.Probe(ctx, node.Name, p.token.Token)
		}
		if health == nodes.Unknown && before[node.UID] != health {
			p.reporter.warn(node, "ProbeMisconfigured", fmt.Sprintf("The kubelet's health is unknown, and is not held against it: %v", err))
		}
		mu.Lock()
		defer mu.Unlock()
		found[node.UID] = health
	})
	return found
}

func (p *probes) renewToken(ctx context.Context) error {
	if time.Until(p.token.ExpirationTimestamp.Time) > tokenLifetime/2 {
		return nil
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))}}
	if err := p.client.SubResource("token").Create(ctx, p.account, request); err != nil {
		return fmt.Errorf("get a token for ServiceAccount %s: %w", client.ObjectKeyFromObject(p.account), err)
	}
	p.token = request.Status
	return nil
}
