package lifecycle_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/lifecycle"
	"github.com/keelson-io/keelson/modules/lifecycle/controller"
	"github.com/keelson-io/keelson/modules/nodes"
)

// loggedAction is one line of the action log.
type loggedAction struct{ Action, Kind, Object, Reason string }

// moduleLog returns the lines that the lifecycle module has logged.
func moduleLog(p *lifecycletest.Pool) []string {
	lines := slices.Collect(strings.Lines(ReadFile(p.T, p.Keelson.Log)))
	return slices.DeleteFunc(lines, func(line string) bool {
		return !strings.Contains(line, `"module":"lifecycle"`) || !strings.HasSuffix(line, "\n")
	})
}

// loggedActions leaves out the objects of other pools, which the case before may have left behind.
func loggedActions(p *lifecycletest.Pool) []loggedAction {
	var actions []loggedAction
	for _, line := range moduleLog(p) {
		if !strings.Contains(line, `"msg":"Changed"`) {
			continue
		}
		var action loggedAction
		Must(p.T, json.Unmarshal([]byte(line), &action))
		if strings.HasPrefix(action.Object, p.Namespace) {
			actions = append(actions, action)
		}
	}
	return actions
}

// awaitActions waits until the action log holds exactly these lines, in this order.
func awaitActions(p *lifecycletest.Pool, want ...loggedAction) {
	p.Helper()
	Eventually(p.T, func() error {
		return Want("the difference in the action log (-want +got)", cmp.Diff(want, loggedActions(p)), "")
	})
}

func TestLifecycleLogsEachChangeOnce(t *testing.T) {
	runPoolCases(t, map[string]func(*lifecycletest.Pool){
		"a taint, an eviction and a recovery, and nothing in between": func(p *lifecycletest.Pool) {
			p.Configure("", lifecycletest.QuickAgent).Grow(3).Start()
			victim := p.Place(0, "victim")
			p.BreakAgent(0)
			p.AwaitEvicted(victim)
			cause := "pod " + p.Namespace + "/agent-0 is not Ready"
			want := []loggedAction{
				{Action: "Taint", Kind: "CustomNodeResource", Object: p.NodeName(0), Reason: "agent agent is unhealthy: " + cause},
				{
					Action: "Evict", Kind: "Pod", Object: p.Namespace + "/victim",
					Reason: "agent agent is down on node " + p.NodeName(0) + ": " + cause,
				},
			}
			awaitActions(p, want...)

			lines := len(moduleLog(p))
			p.AwaitPassAfter(time.Now().Add(time.Second))
			p.MendAgent(0)
			want = append(want, loggedAction{
				Action: "Untaint", Kind: "CustomNodeResource", Object: p.NodeName(0), Reason: "agent agent has recovered",
			})
			p.AwaitPassAfter(time.Now())
			awaitActions(p, want...)
			Must(p.T, Want("the lines since the eviction", len(moduleLog(p))-lines, 1))
		},
		"a taint stays while the cache of Nodes is behind": func(p *lifecycletest.Pool) {
			p.Configure("taintsPerSecond: 0.01", "name: agent, selector: app=agent, taintAfter: 500ms").Grow(3)
			proxy := p.StartBehindProxy()
			// The first patch stores that the agent is unhealthy, and the second that the taint is due.
			proxy.Before(http.MethodPatch, "/nodes/"+p.NodeName(0), func() {
				proxy.Before(http.MethodPatch, "/nodes/"+p.NodeName(0), func() { proxy.Deafen("nodes") })
			})
			p.BreakAgent(0)
			taint := loggedAction{
				Action: "Taint", Kind: "CustomNodeResource", Object: p.NodeName(0),
				Reason: "agent agent is unhealthy: pod " + p.Namespace + "/agent-0 is not Ready",
			}
			awaitActions(p, taint)
			before := passes(p)
			Eventually(p.T, func() error { return Want("three more passes", passes(p) >= before+3, true) })
			awaitActions(p, taint)
		},
		"a taint on the Node, and a safety limit that trips and clears": func(p *lifecycletest.Pool) {
			p.Configure("maxUnhealthy: 1", "name: agent, selector: app=agent, taintAfter: 500ms, handler: node").Grow(3).Start()
			p.BreakAgent(0)
			p.AwaitTaints(0, lifecycle.TaintKey)
			p.AwaitPassAfter(p.BreakAgent(1).Add(time.Second))
			p.MendAgent(1)
			p.Cluster.Merge(p.T, p.Node(0), `{"metadata":{"labels":{"pool":null}}}`)
			p.AwaitPassAfter(time.Now())
			node := p.NodeName(0)
			awaitActions(p,
				loggedAction{
					Action: "Taint", Kind: "Node", Object: node,
					Reason: "agent agent is unhealthy: pod " + p.Namespace + "/agent-0 is not Ready",
				},
				loggedAction{Action: "Halt", Kind: "Node", Object: node, Reason: "2 of 3 nodes are unhealthy, more than maxUnhealthy (1)"},
				loggedAction{Action: "Resume", Kind: "Node", Object: node, Reason: "the safety limit has cleared"},
				loggedAction{Action: "Untaint", Kind: "Node", Object: node, Reason: "the node is no longer in the scope of agent agent"},
			)
		},
		"an untaint from a stale copy is a conflict, and no error": staleUntaintIsAConflict,
		"at verbosity 1, the objects that are created and deleted for a node": func(p *lifecycletest.Pool) {
			p.Verbosity = 1
			p.Configure("").Start().AddNode(0)
			orphan := &katalyst.CustomNodeResource{ObjectMeta: metav1.ObjectMeta{Name: p.NodeName(1)}}
			Must(p.T, p.Cluster.Create(p.Context(), orphan))
			Eventually(p.T, func() error {
				var got []string
				for _, a := range loggedActions(p) {
					if !strings.HasSuffix(a.Object, "-witness") {
						got = append(got, fmt.Sprintf("%s %s %s: %s", a.Action, a.Kind, a.Object, a.Reason))
					}
				}
				slices.Sort(got)
				want := []string{
					"Create CustomNodeConfig " + p.NodeName(0) + ": its Node had none",
					"Create CustomNodeResource " + p.NodeName(0) + ": its Node had none",
					"Delete CustomNodeResource " + p.NodeName(1) + ": its Node does not exist",
				}
				return Want("the difference in the action log (-want +got)", cmp.Diff(want, got), "")
			})
		},
	})
}

// staleUntaintIsAConflict matters because a conflict is not logged, and the cache is often behind our own last write.
func staleUntaintIsAConflict(p *lifecycletest.Pool) {
	p.Configure("", lifecycletest.QuickAgent).Grow(3).Start()
	p.BreakAgent(0)
	stale := &nodes.CustomNodeResource{}
	Eventually(p.T, func() error {
		stored, err := json.Marshal(p.CNR(0))
		Must(p.T, errors.Join(err, json.Unmarshal(stored, stale)))
		return Want("the taints", len(stale.Spec.Taints), 1)
	})
	p.MendAgent(0)
	Eventually(p.T, func() error { return Want("the taints", len(p.CNR(0).Spec.Taints), 0) })

	_, err := controller.SetCNRTaints(p.Context(), p.Cluster, stale, nil)
	Must(p.T, Want("the reason", apierrors.ReasonForError(err), metav1.StatusReasonConflict))
}
