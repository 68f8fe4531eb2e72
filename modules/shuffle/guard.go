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
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// cachePatience leaves time for live reads while a cache is still filling.
const cachePatience = time.Second

// guard refuses to let a server go until the reconciler has released it. It never
// waits for Uniffle: all it does is ask for a drain.
type guard struct {
	cache, live client.Reader
	// kube is not fenced, since any replica may record a request.
	kube     kubernetes.Interface
	upstream *upstream
	metrics  *metrics
	clock    clock.PassiveClock
}

func newGuard(mgr manager.Manager, restConfig *rest.Config, u *upstream, m *metrics, clk clock.WithTicker) (*guard, error) {
	unthrottled := rest.CopyConfig(restConfig)
	unthrottled.QPS = -1
	kube, err := kubernetes.NewForConfig(unthrottled)
	return &guard{cache: mgr.GetClient(), live: mgr.GetAPIReader(), kube: kube, upstream: u, metrics: m, clock: clk}, err
}

func (g *guard) Handle(ctx context.Context, req admission.Request) admission.Response {
	// A stale refusal only delays. Only the API server's word lets a server go.
	brief, cancel := context.WithTimeout(ctx, cachePatience)
	defer cancel()
	why, err := g.judge(brief, g.cache, req)
	if why == "" {
		why, err = g.judge(ctx, g.live, req)
	}
	switch {
	case why != "":
		return g.refuse(req, why)
	case client.IgnoreNotFound(err) != nil:
		return g.refuse(req, "keelson cannot tell whether it holds shuffle data: "+err.Error())
	default:
		return admission.Allowed("")
	}
}

// refuse answers 429, on which kubectl drain and autoscalers try again.
func (g *guard) refuse(req admission.Request, why string) admission.Response {
	g.metrics.refused.WithLabelValues(cmp.Or(req.SubResource, "deletion")).Inc()
	return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &metav1.Status{
		Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests, Message: why,
	}}}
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

// judge says why the pod must stay, or is empty if it may go.
func (g *guard) judge(ctx context.Context, from client.Reader, req admission.Request) (string, error) {
	pod, dryRun, err := subject(ctx, from, req)
	if err != nil {
		return "", err
	}
	name := pod.Annotations[server.NameAnnotation]
	if pod.Labels[server.Label] != "true" || name == "" || pod.DeletionTimestamp != nil || pod.Labels[server.ReleasedLabel] == releasedDrained {
		return "", nil
	}
	rss := &v1alpha1.RemoteShuffleService{}
	if err := from.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, rss); meta.IsNoMatchError(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	m, err := locate(ctx, g.cache, g.live, pod)
	if err != nil {
		return "", err
	}
	other, err := g.upstream.look(ctx)
	// While Uniffle's operator is whole, its own guard decides.
	if err != nil || other.controller && other.webhooks {
		return "", err
	}
	stopped, eviction := m.stopped() != "", req.SubResource != ""
	// Even a stopped server is in the disruption budget until the reconciler releases it.
	if !dryRun && (!stopped || eviction) && !fromStatefulSetController(req) {
		if err := g.request(ctx, m, rss); err != nil {
			return "", err
		}
	}
	if stopped {
		return "", nil
	}
	progress := "a drain is starting"
	if i := slices.IndexFunc(rss.Status.Drains, func(d v1alpha1.Drain) bool { return d.UID == pod.UID }); i >= 0 {
		progress = rss.Status.Drains[i].Message
	} else if dryRun || fromStatefulSetController(req) {
		progress = "it has to be drained first"
	}
	return fmt.Sprintf("shuffle server %s may hold data of running jobs: %s. Try again later", pod.Name, progress), nil
}

// fromStatefulSetController is true of deletions that follow from the set's spec.
// The reconciler reads that itself, and knows which of them the user meant.
func fromStatefulSetController(req admission.Request) bool {
	return slices.Contains([]string{"system:serviceaccount:kube-system:statefulset-controller", "system:kube-controller-manager"}, req.UserInfo.Username)
}

// request notes on the pod that someone wants it gone. Retries renew the note.
func (g *guard) request(ctx context.Context, m member, rss *v1alpha1.RemoteShuffleService) error {
	now := g.clock.Now()
	if now.Sub(m.requestedAt()) < rss.Spec.ShuffleServer.AbandonAfter()/10 {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%q}}}`, m.UID, requestedAnnotation, now.UTC().Format(time.RFC3339Nano))
	_, err := g.kube.CoreV1().Pods(m.Namespace).Patch(ctx, m.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
