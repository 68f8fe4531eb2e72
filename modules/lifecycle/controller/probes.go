package controller

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"go.uber.org/fx"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/keelson-io/keelson/modules/lifecycle/health"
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

// probeResults is keyed by the node's UID.
type probeResults = map[types.UID]health.ProbeResult

// probes keeps the latest answer of each kubelet that an agent asks to have probed.
type probes struct {
	// agents holds only the agents that set probeKubelet.
	agents    []*health.Agent
	period    time.Duration
	nodes     nodes.Reader
	prober    *nodes.Prober
	reporter  *reporter
	namespace string
	accounts  coreclient.ServiceAccountInterface
	token     authenticationv1.TokenRequestStatus
	latest    atomic.Pointer[probeResults]
}

type probesParams struct {
	fx.In
	Settings  settings.Lifecycle
	Agents    []*health.Agent
	Nodes     nodes.Reader
	Kube      clients.Fenced
	ClusterCA clients.ClusterCA
	Namespace self.Namespace
	Reporter  *reporter
	Log       logr.Logger
}

func newProbes(params probesParams) (*probes, error) {
	cfg := params.Settings.KubeletProbe
	p := &probes{
		agents:    slices.DeleteFunc(slices.Clone(params.Agents), func(a *health.Agent) bool { return !a.ProbeKubelet }),
		period:    cfg.Period.Duration,
		nodes:     params.Nodes,
		reporter:  params.Reporter,
		namespace: string(params.Namespace),
		accounts:  params.Kube.CoreV1().ServiceAccounts(string(params.Namespace)),
	}
	p.latest.Store(&probeResults{})
	if len(p.agents) == 0 {
		return p, nil
	}
	trust := rest.TLSClientConfig{CAFile: params.ClusterCA.File, CAData: params.ClusterCA.Data}
	if cfg.CAFile != "" || cfg.InsecureSkipTLSVerify {
		trust = rest.TLSClientConfig{CAFile: cfg.CAFile, Insecure: cfg.InsecureSkipTLSVerify}
	}
	if trust.Insecure {
		params.Log.Info("Kubelets' certificates are not verified, as kubeletProbe.insecureSkipTLSVerify is set")
	}
	verify, err := rest.TLSConfigFor(&rest.Config{TLSClientConfig: trust})
	if err != nil {
		return nil, fmt.Errorf("modules.lifecycle.kubeletProbe.caFile: %w", err)
	}
	p.prober = nodes.NewProber(params.Nodes, verify, cfg.Timeout.Duration, cfg.AllowLoopback)
	return p, nil
}

func (p *probes) results() probeResults { return *p.latest.Load() }

// run probes every period until ctx ends, and calls changed when a kubelet's health has changed.
func (p *probes) run(ctx context.Context, changed func()) {
	if len(p.agents) == 0 {
		return
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		all, err := p.nodes.List(ctx, metav1.ListOptions{})
		if err != nil {
			return // the module's health says why the nodes cannot be read
		}
		before := p.results()
		after := p.probeAll(ctx, all.Items, before)
		// A probe that was cut short says nothing about the kubelet.
		if ctx.Err() != nil {
			return
		}
		p.latest.Store(&after)
		if !maps.EqualFunc(before, after, func(a, b health.ProbeResult) bool { return a.Health == b.Health }) {
			changed()
		}
	}, p.period)
}

func (p *probes) probeAll(ctx context.Context, all []corev1.Node, before probeResults) probeResults {
	selected := slices.DeleteFunc(all, func(node corev1.Node) bool {
		return !slices.ContainsFunc(p.agents, func(a *health.Agent) bool { return a.SelectsNode(&node) })
	})
	tokenErr := p.renewToken(ctx)
	answers := make([]health.ProbeResult, len(selected))
	workqueue.ParallelizeUntil(ctx, probeWorkers, len(selected), func(i int) {
		if tokenErr != nil {
			answers[i] = health.ProbeResult{Health: nodes.Unknown, Err: tokenErr}
			return
		}
		answers[i].Health, answers[i].Err = p.prober.Probe(ctx, selected[i].Name, p.token.Token)
	})
	results := probeResults{}
	for i, answer := range answers {
		node := &selected[i]
		results[node.UID] = answer
		if answer.Health == nodes.Unknown && before[node.UID].Health != nodes.Unknown {
			p.reporter.probeMisconfigured(node, answer.Err)
		}
	}
	return results
}

func (p *probes) renewToken(ctx context.Context) error {
	if time.Until(p.token.ExpirationTimestamp.Time) > tokenLifetime/2 {
		return nil
	}
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))},
	}
	issued, err := p.accounts.CreateToken(ctx, probeAccount, request, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("get a token for ServiceAccount %s/%s: %w", p.namespace, probeAccount, err)
	}
	p.token = issued.Status
	return nil
}
