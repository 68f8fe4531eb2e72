package lifecycle_test

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// The CRD's format date-time allows lower-case letters, and Go's parser does not.
const badTime = "2026-01-02t03:04:05z"

// rawCNR stands for the CustomNodeResource of node i, in a form that any content fits.
func rawCNR(p *lifecycletest.Pool, i int) *unstructured.Unstructured {
	cnr := &unstructured.Unstructured{}
	cnr.SetAPIVersion("node.katalyst.kubewharf.io/v1alpha1")
	cnr.SetKind("CustomNodeResource")
	cnr.SetName(p.NodeName(i))
	return cnr
}

func setTheirTaint(p *lifecycletest.Pool, i int, timeAdded string) {
	Eventually(p.T, func() error {
		return p.Cluster.TryMerge(p.Context(), rawCNR(p, i),
			`{"spec":{"taints":[{"key":"theirs","effect":"NoSchedule","qosLevel":"system_cores","timeAdded":%q}]}}`, timeAdded)
	})
}

// awaitRawTaints compares each taint's key and timeAdded.
func awaitRawTaints(p *lifecycletest.Pool, i int, want ...string) {
	p.Helper()
	Eventually(p.T, func() error {
		cnr := rawCNR(p, i)
		Must(p.T, p.Cluster.Get(p.Context(), client.ObjectKeyFromObject(cnr), cnr))
		taints, _, err := unstructured.NestedSlice(cnr.Object, "spec", "taints")
		Must(p.T, err)
		var got []string
		for _, taint := range taints {
			fields := taint.(map[string]any)
			timeAdded, _ := fields["timeAdded"].(string)
			got = append(got, fmt.Sprint(fields["key"], "@", timeAdded))
		}
		return Want("the taints", fmt.Sprint(got), fmt.Sprint(want))
	})
}

func awaitMetric(p *lifecycletest.Pool, want float64, name string, labelsAndValues ...string) {
	p.Helper()
	Eventually(p.T, func() error { return Want(name, p.Metric(name, labelsAndValues...), want) })
}

func TestLifecycleOutlivesFaults(t *testing.T) {
	const (
		theirs = "theirs@" + badTime
		ours   = "node.kubernetes.io/unschedulable@"
	)
	runPoolCases(t, map[string]func(*lifecycletest.Pool){
		"a CustomNodeResource that cannot be decoded stops no node, and keeps its data": func(p *lifecycletest.Pool) {
			p.Configure("", lifecycletest.QuickAgent).Grow(4).Start()
			setTheirTaint(p, 0, badTime)
			p.Cluster.AwaitEvent(p.T, "default", "Undecodable", "spec.taints[0].timeAdded")
			// A new leader has it in its first list.
			Must(p.T, p.Keelson.Stop())
			p.Start()

			for i := range 2 {
				p.BreakAgent(i)
				p.AwaitEvicted(p.Place(i, fmt.Sprint("victim-", i)))
			}
			awaitRawTaints(p, 0, theirs, ours)
			awaitRawTaints(p, 1, ours)
			Must(p.T, Contains(listNodes(p), p.NodeName(0)))
			p.MendAgent(0)
			awaitRawTaints(p, 0, theirs)
			p.Remove(rawCNR(p, 0))
		},
		"a CustomNodeResource that cannot be decoded can be mended or deleted": func(p *lifecycletest.Pool) {
			p.Configure("").Grow(2).Start()
			setTheirTaint(p, 0, badTime)
			setTheirTaint(p, 1, badTime)
			awaitMetric(p, 2, "keelson_undecodable_objects")
			setTheirTaint(p, 0, "2026-01-02T03:04:05Z")
			p.Remove(rawCNR(p, 1))
			awaitMetric(p, 0, "keelson_undecodable_objects")
			p.AwaitTaints(0, "theirs/system_cores")
			p.AwaitTaints(1)
		},
		"uninstall removes our taint from beside one that cannot be decoded": func(p *lifecycletest.Pool) {
			p.Configure("", lifecycletest.QuickAgent).Grow(3).Start()
			setTheirTaint(p, 0, badTime)
			p.BreakAgent(0)
			awaitRawTaints(p, 0, theirs, ours)
			Must(p.T, p.Keelson.Stop())
			switchedOff := ConfigFile(p.T, "modules: {lifecycle: {enabled: false}}")
			out, err := p.Cluster.Run(p.T, "uninstall", "--modules", "lifecycle", "--config", switchedOff)
			if err != nil {
				p.Fatalf("%v: %s", err, out)
			}
			awaitRawTaints(p, 0, theirs)
			p.Remove(rawCNR(p, 0))
		},
		"while pods cannot be watched nothing is done, and afterwards work resumes": func(p *lifecycletest.Pool) {
			var refusing atomic.Bool
			proxy := NewAPIProxy(p.T, p.Cluster, func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					// Live reads of one node's pods still work, so only the informer fails.
					isInformer := path.Base(r.URL.Path) == "pods" && strings.Contains(r.URL.RawQuery, "status.phase")
					if refusing.Load() && isInformer {
						http.Error(w, "refused by the test", http.StatusForbidden)
						return
					}
					next.ServeHTTP(w, r)
				})
			})
			const delay = 15 * time.Second
			p.Configure("", "name: agent, selector: app=agent, taintAfter: 15s, evictAfter: 15s").Grow(4)
			recovers := p.Place(0, "on-the-node-that-recovers")
			staysDown := p.Place(1, "on-the-node-that-stays-down")
			p.Start("--kubeconfig", proxy.Kubeconfig)
			p.BreakAgent(0)
			deadline := p.BreakAgent(1).Add(delay)

			// The watch ends at its next event, so keelson does not learn that the first agent is back.
			refusing.Store(true)
			proxy.Expire("pods")
			p.SetReady(p.Agent(0), true)
			awaitMetric(p, 1, "keelson_module_degraded", "module", "lifecycle")
			var passesAtDeadline float64
			Eventually(p.T, func() error {
				late := time.Now().After(deadline)
				passesAtDeadline = passes(p)
				return Want("whether the deadline has passed", late, true)
			})
			Eventually(p.T, func() error { return Want("whether it has tried since", passes(p) > passesAtDeadline+1, true) })
			Must(p.T, p.HasTaints(0))
			Must(p.T, p.HasTaints(1))
			Must(p.T, p.Spared(recovers, staysDown))

			refusing.Store(false)
			p.AwaitEvicted(staysDown)
			awaitMetric(p, 0, "keelson_module_degraded", "module", "lifecycle")
			Must(p.T, p.Spared(recovers))
			Must(p.T, Want("the taints added", p.Metric("keelson_lifecycle_actions_total", "action", "taint"), 1))
		},
	})
}
