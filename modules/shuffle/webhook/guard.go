package webhook

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/fx"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/modules/platform/actionlog"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/drain"
	"github.com/keelson-io/keelson/modules/shuffle/lookup"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// serverTimeout leaves time to refuse before the webhook's own timeout, at which the request would go through.
const serverTimeout = 2 * time.Second

// guard refuses to let a server go until the controller has released it, and asks the controller for a drain.
// It talks to Uniffle only about a server that it is about to let go.
type guard struct {
	cache, live client.Reader
	// kube is not fenced, because any replica may record a request.
	kube     kubernetes.Interface
	uniffle  *uniffle.Client
	operator *lookup.OperatorDetector
	actions  actionlog.Log
	refused  *prometheus.CounterVec
	clock    clock.PassiveClock
}

type guardDependencies struct {
	fx.In
	Cached   clients.Cached
	Live     clients.Live
	Unfenced clients.Unfenced
	Uniffle  *uniffle.Client
	Operator *lookup.OperatorDetector
	Actions  actionlog.Log
	Metrics  prometheus.Registerer
	Clock    clock.WithTicker
}

func newGuard(deps guardDependencies) *guard {
	refused := promauto.With(deps.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "keelson_shuffle_removals_refused_total",
		Help: "Deletions and evictions of servers that had to wait for a drain.",
	}, []string{"kind"})
	refused.WithLabelValues("deletion")
	refused.WithLabelValues("eviction")
	return &guard{
		cache:    deps.Cached,
		live:     deps.Live,
		kube:     deps.Unfenced,
		uniffle:  deps.Uniffle,
		operator: deps.Operator,
		actions:  deps.Actions,
		refused:  refused,
		clock:    deps.Clock,
	}
}

type outcome int

const (
	allow outcome = iota
	// allowIfEmpty lets the server go unless it says, when asked once more, that it holds something.
	allowIfEmpty
	refuse
)

// decision is the guard's answer to a deletion or an eviction.
type decision struct {
	outcome outcome
	// server is set for allowIfEmpty.
	server observed.Server
	// message is set for refuse.
	message string
	// retryAfterSeconds slows down a client that would otherwise try again at once.
	retryAfterSeconds int32
}

// refusal takes what the server's drain is waiting for.
func refusal(pod *corev1.Pod, progress string) decision {
	message := fmt.Sprintf("shuffle server %s may hold data of running jobs: %s. Try again later", pod.Name, progress)
	return decision{outcome: refuse, message: message}
}

// Handle implements admission.Handler.
func (g *guard) Handle(ctx context.Context, req admission.Request) admission.Response {
	// A refusal from a stale cache only delays. Letting a server go takes a live read, and then the server's own word.
	cacheCtx, cancel := context.WithTimeout(ctx, cacheTimeout)
	defer cancel()
	d, err := g.decide(cacheCtx, g.cache, req)
	if err != nil || d.outcome != refuse {
		d, err = g.decide(ctx, g.live, req)
	}
	switch {
	case apierrors.IsNotFound(err):
		// The pod or its RemoteShuffleService is gone.
		d = decision{outcome: allow}
	case err != nil:
		d.outcome = refuse
		d.message = "keelson cannot tell whether it holds shuffle data: " + err.Error()
	case d.outcome == allowIfEmpty:
		d = g.askServer(ctx, d.server)
	}
	if d.outcome == allow {
		return admission.Allowed("")
	}

	g.refused.WithLabelValues(cmp.Or(req.SubResource, "deletion")).Inc()
	// On a 429, kubectl drain and node autoscalers try again.
	status := &metav1.Status{
		Code:    http.StatusTooManyRequests,
		Reason:  metav1.StatusReasonTooManyRequests,
		Message: d.message,
		Details: &metav1.StatusDetails{RetryAfterSeconds: d.retryAfterSeconds},
	}
	return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: status}}
}

// askServer catches a job that registered after the controller's last poll.
func (g *guard) askServer(ctx context.Context, s observed.Server) decision {
	ctx, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	lookup.PollServer(ctx, g.uniffle, &s)
	if s.MayBeInUse() {
		return refusal(s.Pod, drain.DescribeLoad(s))
	}
	return decision{outcome: allow}
}

// decide reads the pod and its service through reader. It asks for a drain if the server needs one.
func (g *guard) decide(ctx context.Context, reader client.Reader, req admission.Request) (decision, error) {
	rm, err := readRemoval(ctx, reader, req)
	if err != nil {
		return decision{}, err
	}
	pod := rm.pod
	serviceName := pod.Annotations[server.NameAnnotation]
	isServer := pod.Labels[server.Label] == "true" && serviceName != ""
	if !isServer || pod.DeletionTimestamp != nil || podutil.IsPodTerminal(pod) {
		return decision{outcome: allow}, nil
	}
	rss := &v1alpha1.RemoteShuffleService{}
	err = reader.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: serviceName}, rss)
	if meta.IsNoMatchError(err) {
		return decision{outcome: allow}, nil
	}
	if err != nil {
		return decision{}, err
	}
	s, err := lookup.Server(ctx, g.cache, g.live, pod)
	if err != nil {
		return decision{}, err
	}
	if pod.Labels[server.ReleasedLabel] == server.ReleasedDrained {
		return decision{outcome: allowIfEmpty, server: s}, nil
	}
	operator, err := g.operator.Detect(ctx)
	if err != nil {
		return decision{}, err
	}
	if operator.ControllerRunning && operator.WebhooksRegistered {
		// Uniffle's operator is still complete, so its own webhook decides.
		return decision{outcome: allow}, nil
	}
	return g.decideUndrained(ctx, rm, s, rss)
}

// decideUndrained handles a server that has not been released as drained.
func (g *guard) decideUndrained(ctx context.Context, rm removal, s observed.Server, rss *v1alpha1.RemoteShuffleService) (decision, error) {
	progress := drainStarting
	var retryAfterSeconds int32
	var err error
	switch {
	case s.NothingToProtect() && !rm.eviction:
		// Only an eviction needs a drain here. The disruption budget covers even a stopped server until it is released.
	case rm.dryRun || rm.byStatefulSetController:
		progress = "it has to be drained first"
	case !rm.eviction && drain.BeingPreempted(s.Pod):
		retryAfterSeconds = preemptionRetrySeconds
		progress, err = g.requestDrainForPreemption(ctx, s, rss)
	default:
		err = g.requestDrain(ctx, s, rss)
	}
	if err != nil {
		return decision{retryAfterSeconds: retryAfterSeconds}, err
	}
	if s.NothingToProtect() {
		return decision{outcome: allowIfEmpty, server: s}, nil
	}
	if existing, found := drain.List(rss.Status.Drains).ByUID()[s.UID]; found {
		progress = existing.Message
	}
	d := refusal(s.Pod, progress)
	d.retryAfterSeconds = retryAfterSeconds
	return d, nil
}
