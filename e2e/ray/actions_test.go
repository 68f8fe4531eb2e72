package ray_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/ray/raytest"
	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/platform/pki"
)

// actionLog reads the changes that a replica has logged in one namespace.
type actionLog struct {
	replica   *daemon.Process
	namespace string
	// checked counts the changes that expect has already seen.
	checked int
}

// expect waits until the changes since its last call are exactly these, each given as "action kind name".
func (l *actionLog) expect(t *testing.T, want ...string) {
	t.Helper()
	slices.Sort(want)
	Eventually(t, func() error {
		got := l.read(t)[l.checked:]
		slices.Sort(got)
		return Want("the difference in the log", cmp.Diff(strings.Join(want, "\n"), strings.Join(got, "\n")), "")
	})
	l.checked += len(want)
}

func (l *actionLog) read(t *testing.T) []string {
	var changes []string
	for text := range strings.Lines(ReadFile(t, l.replica.Log)) {
		var line struct{ Msg, Module, Action, Kind, Object, Reason string }
		if json.Unmarshal([]byte(text), &line) != nil || line.Msg != "Changed" {
			continue
		}
		if line.Module != "ray" || line.Reason == "" {
			t.Errorf("a change lacks its module or its reason: %s", text)
		}
		changes = append(changes, line.Action+" "+line.Kind+" "+strings.TrimPrefix(line.Object, l.namespace+"/"))
	}
	return changes
}

func TestRayWritesAndLogsOnlyChanges(t *testing.T) {
	t.Parallel()
	const (
		publishing   = "ingressDomain: example.com"
		headPolicy   = " NetworkPolicy " + raytest.DemoHeadPolicy
		workerPolicy = " NetworkPolicy " + raytest.DemoWorkerPolicy
		ca           = " Secret " + raytest.DemoCA
		ingress      = " Ingress rayclient-demo"
	)
	c := bin.Start(t, "--replicas", "0", "--nodes", "0")
	namespace := c.Namespace(t)
	log := &actionLog{replica: rayDaemon(t, c, publishing), namespace: namespace}
	restart := func(settings string) {
		Must(t, log.replica.Stop())
		log.expect(t)
		log = &actionLog{replica: rayDaemon(t, c, settings), namespace: namespace}
	}
	cluster := Example(t, "ray.yaml", namespace)[0]
	reconcileAgain := func(t *testing.T, mark string) {
		reconciles := func() float64 {
			return c.Scrape(t, log.replica).Sum("controller_runtime_reconcile_total", "controller", "ray")
		}
		before := reconciles()
		c.Annotate(t, cluster, "example.com/mark", mark)
		Eventually(t, func() error { return Want("whether it reconciled", reconciles() > before, true) })
	}

	step(t, "a new cluster gets one line for each object, and a dry run gets none", func(t *testing.T) {
		Eventually(t, func() error { return c.Create(t.Context(), cluster.DeepCopy(), client.DryRunAll) })
		Must(t, c.Create(t.Context(), cluster))
		log.expect(t, "Mutate RayCluster demo", "Create"+headPolicy, "Create"+workerPolicy, "Create"+ca, "Create"+ingress)
	})
	step(t, "an idle reconcile sends no write and logs nothing", func(t *testing.T) {
		writes := func() (sum float64) {
			metrics := c.APIServerMetrics(t)
			for _, resource := range []string{"secrets", "networkpolicies", "ingresses"} {
				byVerb := metrics.By("apiserver_request_total", "verb", "resource", resource)
				sum += byVerb["APPLY"] + byVerb["PUT"] + byVerb["POST"] + byVerb["PATCH"]
			}
			return sum
		}
		reconcileAgain(t, "a")
		reconcileAgain(t, "b")
		before := writes()
		reconcileAgain(t, "c")
		Must(t, errors.Join(Want("whether writes are counted", before > 0, true), Want("the writes", writes(), before)))
		log.expect(t)
	})

	restart(publishing)
	step(t, "after a restart, only a policy that really changes is logged", func(t *testing.T) {
		reconcileAgain(t, "d")
		c.Merge(t, Read[networkingv1.NetworkPolicy](t, c, namespace, raytest.DemoHeadPolicy), `{"spec":{"ingress":[{}]}}`)
		log.expect(t, "Update"+headPolicy)
	})
	step(t, "a renewed CA is logged", func(t *testing.T) {
		expiring, err := pki.NewAuthority("root-ca", time.Now().AddDate(-9, -6, 0))
		Must(t, err)
		c.Merge(t, Read[corev1.Secret](t, c, namespace, raytest.DemoCA), `{"stringData":{"ca.crt":%q,"ca.key":%q}}`, expiring.Cert, expiring.Key)
		log.expect(t, "Renew"+ca)
	})
	step(t, "a replaced CA is logged", func(t *testing.T) {
		c.Merge(t, Read[corev1.Secret](t, c, namespace, raytest.DemoCA), `{"stringData":{"ca.key":"damaged"}}`)
		log.expect(t, "Replace"+ca)
	})

	restart("overrides: [{namespaces: [" + namespace + "], networkPolicies: none}]")
	step(t, "removed policies and a withdrawn Ingress are logged", func(t *testing.T) {
		log.expect(t, "Delete"+headPolicy, "Delete"+workerPolicy, "Delete"+ingress)
	})
}
