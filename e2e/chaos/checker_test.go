package chaos_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"path"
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
	// unhealthyNode is the only one whose agent ever fails.
	unhealthyNode = "node-0"
	// evictionSlack is for an eviction that was decided just before the agent recovered.
	evictionSlack = 2 * time.Second
)

// occurrence is a kind of thing that the checker counts.
type occurrence string

const (
	podsStarted    occurrence = "pods started"
	evictions      occurrence = "evictions"
	restarts       occurrence = "restarts of an agent"
	handOvers      occurrence = "hand-overs"
	openings       occurrence = "start-up taints lifted"
	deletions      occurrence = "deletions"
	nodeWrites     occurrence = "writes to nodes"
	leaderWrites   occurrence = "leader's writes"
	rayClusters    occurrence = "RayClusters"
	rayCAs         occurrence = "CAs"
	shuffleApps    occurrence = "apps"
	serversRemoved occurrence = "servers removed"
)

// checker checks keelson's promises as things happen.
type checker struct {
	t          *testing.T
	c          *Cluster
	adminToken string
	// caKeys holds the first key of each RayCluster's CA, by the cluster's UID.
	caKeys sync.Map
	// restartsMade has the stored time of each restart of the plugin.
	restartsMade sync.Map

	mu         sync.Mutex
	violations []error
	counts     map[occurrence]int
	holder     *link
	renewed    time.Time
	// healthySince is zero while the agent on unhealthyNode is down.
	healthySince time.Time
	started      map[types.UID]bool
	// pluginNodes has the node of each pod of the plugin, by the pod's name.
	pluginNodes map[string]string
}

func newChecker(t *testing.T, c *Cluster) *checker {
	k := &checker{
		t:            t,
		c:            c,
		adminToken:   c.Token(t, "cluster-admin"),
		healthySince: time.Now(),
		counts:       map[occurrence]int{},
		started:      map[types.UID]bool{},
		pluginNodes:  map[string]string{},
	}
	factory := kubeinformers.NewSharedInformerFactory(c.Kube, 0)
	core := factory.Core().V1()
	_, err := core.Pods().Informer().AddEventHandler(informers.Handler(k.checkPod, k.checkPod))
	Must(t, err)
	_, err = core.Secrets().Informer().AddEventHandler(informers.Handler(k.checkSecret, func(*corev1.Secret) {}))
	Must(t, err)
	factory.Start(t.Context().Done())
	return k
}

// record counts an occurrence, and keeps the violation that it was, if any.
func (k *checker) record(what occurrence, violation error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.recordLocked(what, violation)
}

func (k *checker) recordLocked(what occurrence, violation error) {
	k.counts[what]++
	if violation != nil {
		k.violations = append(k.violations, violation)
	}
}

func (k *checker) count(what occurrence) int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.counts[what]
}

// expectMore returns a check that something has happened n more times than now.
func (k *checker) expectMore(what occurrence, n int) func() error {
	before := k.count(what)
	return func() error {
		return Want(fmt.Sprintf("whether there were %d more %s", n, what), k.count(what) >= before+n, true)
	}
}

func (k *checker) String() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return fmt.Sprint(k.counts)
}

func (k *checker) checkPod(pod *corev1.Pod) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if pod.Labels["app"] == "gpu-plugin" {
		k.pluginNodes[pod.Name] = pod.Spec.NodeName
	}
	if pod.Spec.SchedulerName != "keelson" || pod.Status.Phase == corev1.PodPending || k.started[pod.UID] {
		return
	}
	k.started[pod.UID] = true
	k.recordLocked(podsStarted, Want("why "+pod.Spec.NodeName+" rejected "+shapes.Describe(pod), pod.Status.Reason, ""))
}

func (k *checker) checkSecret(secret *corev1.Secret) {
	key := string(secret.Data["ca.key"])
	if key == "" {
		return
	}
	owner := secret.OwnerReferences[0]
	first, _ := k.caKeys.LoadOrStore(owner.UID, key)
	replaced := false
	if first != key {
		err := k.c.Get(k.t.Context(), client.ObjectKey{Namespace: secret.Namespace, Name: owner.Name}, &rayv1.RayCluster{})
		replaced = !apierrors.IsNotFound(err)
	}
	k.record(rayCAs, Want("whether living cluster "+owner.Name+" has a second CA", replaced, false))
}

func (k *checker) setAgentHealthy(healthy bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.healthySince = time.Time{}
	if healthy {
		k.healthySince = time.Now()
	}
}

// checkWrite judges a replica's write as it arrives. Call stored if the API server accepts the write.
func (k *checker) checkWrite(from *link, r *http.Request, body []byte) (stored func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if strings.Contains(r.URL.Path, "/leases") {
		return func() { k.setHolder(from) }
	}
	if followerMaySend(r, body) {
		return func() {}
	}
	holdsLease := k.holder == from && time.Since(k.renewed) < chaosLease
	k.recordLocked(leaderWrites, Want("whether the holder of a running Lease sent "+r.Method+" "+r.URL.Path, holdsLease, true))

	switch {
	case r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/default/pods/"):
		k.recordLocked(deletions, fmt.Errorf("%s was deleted, which ignores its budget", r.URL.Path))
	case strings.HasPrefix(r.URL.Path, "/api/v1/nodes/") && path.Base(r.URL.Path) == "status":
		return k.checkCondition(path.Base(path.Dir(r.URL.Path)), body)
	case strings.Contains(r.URL.Path, "/pods/gpu-plugin-"):
		return k.checkRestart(path.Base(path.Dir(r.URL.Path)))
	case strings.HasPrefix(r.URL.Path, "/api/v1/nodes/"):
		return func() { k.record(nodeWrites, nil) }
	case strings.HasSuffix(r.URL.Path, "/eviction"):
		pod := path.Base(path.Dir(r.URL.Path))
		agentWasDown := k.healthySince.IsZero() || time.Since(k.healthySince) < evictionSlack
		allowed := pod == "victim-"+unhealthyNode && agentWasDown
		return func() { k.record(evictions, Want("whether "+pod+" may be evicted", allowed, true)) }
	}
	return func() {}
}

// followerMaySend reports whether a write is one of the few that need no Lease.
func followerMaySend(r *http.Request, body []byte) bool {
	for _, part := range []string{"keelson-system/secrets", "webhookconfigurations", "reviews"} {
		if strings.Contains(r.URL.Path, part) {
			return true
		}
	}
	return bytes.Contains(body, []byte(`"keelson.io/drain-requested":"`))
}

func (k *checker) setHolder(holder *link) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.holder = holder
	k.renewed = time.Now()
}

// holderSince returns the link of the replica that has written the Lease after a time, or nil.
func (k *checker) holderSince(since time.Time) *link {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.renewed.After(since) {
		return k.holder
	}
	return nil
}

// result returns the first violations. It also fails a run in which too little happened to prove anything.
func (k *checker) result() error {
	errs := []error{Want("lost data", fmt.Sprint(k.c.Events(k.t, "default", knobs.DataLost)), "[]")}
	for _, what := range []occurrence{podsStarted, evictions, restarts, handOvers, openings, rayClusters, rayCAs, shuffleApps, serversRemoved} {
		errs = append(errs, Want("whether there were any "+string(what), k.count(what) > 0, true))
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	errs = append(errs, k.violations[:min(10, len(k.violations))]...)
	return errors.Join(errs...)
}
