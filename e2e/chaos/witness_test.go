package chaos_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	kubeinformers "k8s.io/client-go/informers"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

const (
	// sickNode is the only one whose agent ever fails.
	sickNode = "node-0"
	// evictionSlack is for an eviction that was decided just before the agent recovered.
	evictionSlack = 2 * time.Second
)

// witness checks the promises as things happen.
type witness struct {
	t          *testing.T
	c          *Cluster
	adminToken string
	keys       sync.Map // of CAs, by cluster

	mu      sync.Mutex
	broken  []error
	counts  map[string]int
	holder  *link
	renewed time.Time
	// wellSince is zero while the sick node's agent is down.
	wellSince time.Time
	started   map[types.UID]bool
}

func newWitness(t *testing.T, c *Cluster) *witness {
	w := &witness{
		t: t, c: c, adminToken: c.Token(t, "cluster-admin"), wellSince: time.Now(),
		counts: map[string]int{}, started: map[types.UID]bool{},
	}
	factory := kubeinformers.NewSharedInformerFactory(c.Kube, 0)
	_, podErr := factory.Core().V1().Pods().Informer().AddEventHandler(informers.Handler(w.seePod, w.seePod))
	_, secretErr := factory.Core().V1().Secrets().Informer().AddEventHandler(informers.Handler(w.seeSecret, func(*corev1.Secret) {}))
	Must(t, errors.Join(podErr, secretErr))
	factory.Start(t.Context().Done())
	return w
}

// note counts an occurrence, and keeps its fault if it has one.
func (w *witness) note(what string, fault error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.record(what, fault)
}

func (w *witness) record(what string, fault error) {
	if w.counts[what]++; fault != nil {
		w.broken = append(w.broken, fault)
	}
}

func (w *witness) count(what string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.counts[what]
}

func (w *witness) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return fmt.Sprint(w.counts)
}

func (w *witness) seePod(pod *corev1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if pod.Spec.SchedulerName == "keelson" && pod.Status.Phase != corev1.PodPending && !w.started[pod.UID] {
		w.started[pod.UID] = true
		w.record("pods started", Want("why "+pod.Spec.NodeName+" rejected "+shapes.Describe(pod), pod.Status.Reason, ""))
	}
}

func (w *witness) seeSecret(secret *corev1.Secret) {
	key := string(secret.Data["ca.key"])
	if key == "" {
		return
	}
	cluster := secret.OwnerReferences[0]
	first, _ := w.keys.LoadOrStore(cluster.UID, key)
	replaced := first != key && !apierrors.IsNotFound(w.c.Get(w.t.Context(), client.ObjectKey{Namespace: secret.Namespace, Name: cluster.Name}, &rayv1.RayCluster{}))
	w.note("CAs", Want("whether living cluster "+cluster.Name+" has a second CA", replaced, false))
}

func (w *witness) setAgent(well bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.wellSince = (time.Time{}); well {
		w.wellSince = time.Now()
	}
}

// sees judges a replica's write as it arrives. after is told whether the API server took it.
func (w *witness) sees(from *link, r *http.Request, body []byte) (after func(succeeded bool)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	names := func(part string) bool { return strings.Contains(r.URL.Path, part) }
	switch {
	case names("/leases"):
		return func(succeeded bool) {
			w.mu.Lock()
			defer w.mu.Unlock()
			if succeeded {
				w.holder, w.renewed = from, time.Now()
			}
		}
	case slices.ContainsFunc([]string{"keelson-system/secrets", "webhookconfigurations", "reviews"}, names), bytes.Contains(body, []byte(`"keelson.io/drain-requested":"`)):
		return func(bool) {} // any replica may
	}
	w.record("leader's writes", Want("whether the holder of a running Lease sent "+r.Method+" "+r.URL.Path, w.holder == from && time.Since(w.renewed) < chaosLease, true))
	if r.Method == http.MethodDelete && names("/default/pods/") {
		w.record("deletions", fmt.Errorf("%s was deleted, past its budget", r.URL.Path))
	}
	pod, excused := path.Base(path.Dir(r.URL.Path)), w.wellSince.IsZero() || time.Since(w.wellSince) < evictionSlack
	return func(succeeded bool) {
		if names("/eviction") && succeeded {
			w.note("evictions", Want("whether "+pod+" may be evicted", pod == "victim-"+sickNode && excused, true))
		}
	}
}

func (w *witness) holderSince(since time.Time) *link {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.renewed.After(since) {
		return w.holder
	}
	return nil
}

// verdict also fails a run in which too little happened to prove anything.
func (w *witness) verdict() (err error) {
	for _, what := range []string{"pods started", "evictions", "RayClusters", "CAs", "apps", "servers removed"} {
		err = errors.Join(err, Want("whether there were any "+what, w.count(what) > 0, true))
	}
	lost := w.c.Events(w.t, "default", knobs.DataLost)
	w.mu.Lock()
	defer w.mu.Unlock()
	return errors.Join(err, Want("lost data", fmt.Sprint(lost), "[]"), errors.Join(w.broken[:min(10, len(w.broken))]...))
}
