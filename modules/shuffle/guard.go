package shuffle

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

const (
	// cachePatience leaves time for live reads while a cache is still filling.
	cachePatience = time.Second
	// serverPatience leaves time to refuse before the webhook's timeout, at which the request would go through.
	serverPatience = 2 * time.Second
)

// guard refuses to let a server go until the reconciler has released it, and asks for a drain.
// A refusal never waits for Uniffle.
type guard struct {
	cache, live client.Reader
	// kube is not fenced, since any replica may record a request.
	kube     kubernetes.Interface
	uniffle  *uniffle.Client
	upstream *upstream
	metrics  *metrics
	clock    clock.PassiveClock
}

func newGuard(cached clients.Cached, live clients.Live, kube clients.Unfenced, c *uniffle.Client, u *upstream, m *metrics, clk clock.WithTicker) *guard {
	return &guard{cache: cached, live: live, kube: kube, uniffle: c, upstream: u, metrics: m, clock: clk}
}

// verdict is the guard's answer. The zero value lets the pod go.
type verdict struct {
	refusal string
	// retryAfter, in seconds, slows down a client that would try again at once.
	retryAfter int32
	// lastCheck is a server that may go unless it says otherwise.
	lastCheck *member
}

func (g *guard) Handle(ctx context.Context, req admission.Request) admission.Response {
	// A stale refusal only delays. Only the API server's word, and then the server's own, lets a server go.
	brief, cancel := context.WithTimeout(ctx, cachePatience)
	defer cancel()
	v, err := g.judge(brief, g.cache, req)
	if v.refusal == "" {
		v, err = g.judge(ctx, g.live, req)
	}
	if client.IgnoreNotFound(err) != nil {
		v.refusal = "keelson cannot tell whether it holds shuffle data: " + err.Error()
	} else if v.lastCheck != nil {
		v.refusal = g.askServer(ctx, v.lastCheck)
	}
	if v.refusal == "" {
		return admission.Allowed("")
	}

	// On a 429, kubectl drain and autoscalers try again.
	g.metrics.refused.WithLabelValues(cmp.Or(req.SubResource, "deletion")).Inc()
	return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &metav1.Status{
		Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests, Message: v.refusal,
		Details: &metav1.StatusDetails{RetryAfterSeconds: v.retryAfter},
	}}}
}

// askServer catches a job that registered after the reconciler last looked.
func (g *guard) askServer(ctx context.Context, m *member) (refusal string) {
	ctx, cancel := context.WithTimeout(ctx, serverPatience)
	defer cancel()
	m.poll(ctx, g.uniffle)
	if !m.mayBeInUse() {
		return ""
	}
	return refusalOf(m.Pod, waitsFor(*m))
}

func refusalOf(pod *corev1.Pod, progress string) string {
	return fmt.Sprintf("shuffle server %s may hold data of running jobs: %s. Try again later", pod.Name, progress)
}

func subject(ctx context.Context, from client.Reader, req admission.Request) (pod *corev1.Pod, dryRun bool, err error) {
	pod, dryRun = &corev1.Pod{}, ptr.Deref(req.DryRun, false)
	if req.Operation == admissionv1.Delete {
		return pod, dryRun, json.Unmarshal(req.OldObject.Raw, pod)
	}
	var eviction policyv1.Eviction
	if err := json.Unmarshal(req.Object.Raw, &eviction); err != nil {
		return nil, false, err
	}
	dryRun = dryRun || eviction.DeleteOptions != nil && len(eviction.DeleteOptions.DryRun) > 0
	return pod, dryRun, from.Get(ctx, client.ObjectKey{Namespace: req.Namespace, Name: req.Name}, pod)
}

func (g *guard) judge(ctx context.Context, from client.Reader, req admission.Request) (verdict, error) {
	pod, dryRun, err := subject(ctx, from, req)
	if err != nil {
		return verdict{}, err
	}
	name := pod.Annotations[server.NameAnnotation]
	if pod.Labels[server.Label] != "true" || name == "" || pod.DeletionTimestamp != nil || podutil.IsPodTerminal(pod) {
		return verdict{}, nil
	}
	rss := &v1alpha1.RemoteShuffleService{}
	if err := from.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, rss); meta.IsNoMatchError(err) {
		return verdict{}, nil
	} else if err != nil {
		return verdict{}, err
	}
	m, err := locate(ctx, g.cache, g.live, pod)
	if err != nil {
		return verdict{}, err
	}
	if pod.Labels[server.ReleasedLabel] == releasedDrained {
		return verdict{lastCheck: &m}, nil
	}
	other, err := g.upstream.look(ctx)
	// While Uniffle's operator is whole, its own guard decides.
	if err != nil || other.controller && other.webhooks {
		return verdict{}, err
	}

	stopped, eviction := m.stopped() != "", req.SubResource != ""
	// Even a stopped server is in the disruption budget until the reconciler releases it.
	needsDrain := !stopped || eviction
	v, progress := verdict{}, "a drain is starting"
	switch {
	case !needsDrain:
	case dryRun || fromStatefulSetController(req):
		progress = "it has to be drained first"
	case !eviction && beingPreempted(pod):
		v.retryAfter = preemptionRetry
		progress, err = g.requestForPreemption(ctx, m, rss)
	default:
		err = g.request(ctx, m, rss)
	}
	if err != nil {
		return v, err
	}
	if stopped {
		return verdict{lastCheck: &m}, nil
	}
	if i := slices.IndexFunc(rss.Status.Drains, func(d v1alpha1.Drain) bool { return d.UID == pod.UID }); i >= 0 {
		progress = rss.Status.Drains[i].Message
	}
	v.refusal = refusalOf(pod, progress)
	return v, nil
}

// fromStatefulSetController is true of deletions that follow from the set's spec.
// The reconciler reads that itself, and knows which of them the user meant.
func fromStatefulSetController(req admission.Request) bool {
	return slices.Contains([]string{"system:serviceaccount:kube-system:statefulset-controller", "system:kube-controller-manager"}, req.UserInfo.Username)
}

// request notes on the pod that someone wants it gone. Retries renew the note.
func (g *guard) request(ctx context.Context, m member, rss *v1alpha1.RemoteShuffleService) error {
	now := g.clock.Now()
	if now.Sub(m.requestedAt()) < min(rss.Spec.ShuffleServer.AbandonAfter(), lastServerRequest)/10 {
		return nil
	}
	return g.annotate(ctx, m, requestedAnnotation, now.UTC().Format(time.RFC3339Nano))
}

func (g *guard) annotate(ctx context.Context, m member, key, value string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%q}}}`, m.UID, key, value)
	_, err := g.kube.CoreV1().Pods(m.Namespace).Patch(ctx, m.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
