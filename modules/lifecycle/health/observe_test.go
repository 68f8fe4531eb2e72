package health

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/nodes"
)

func TestAFailureIsReportedWithItsCauseAndItsPod(t *testing.T) {
	ready := *testPod("ready", "a", corev1.ConditionTrue)
	unready := *testPod("unready", "a", corev1.ConditionFalse)
	terminating := *testPod("old", "a", corev1.ConditionTrue)
	terminating.DeletionTimestamp = &metav1.Time{}
	for name, tc := range map[string]struct {
		pods       []corev1.Pod
		conditions []corev1.NodeCondition
		stored     Records
		probe      ProbeResult
		problem    Problem
		cause      string
	}{
		"one Ready pod is enough":           {pods: []corev1.Pod{unready, ready, terminating}},
		"an unknown probe is not a failure": {pods: []corev1.Pod{ready}, probe: ProbeResult{Health: nodes.Unknown}},
		"no pod": {
			problem: NoPod, cause: "no pod in namespace system on the node matches app=a",
		},
		"a pod that is not Ready": {
			pods:    []corev1.Pod{unready},
			problem: PodNotReady, cause: "pod system/unready is not Ready",
		},
		"a terminating pod": {
			pods:    []corev1.Pod{terminating},
			problem: PodNotReady, cause: "pod system/old is terminating",
		},
		"a node condition": {
			pods: []corev1.Pod{ready}, conditions: []corev1.NodeCondition{{Type: "Broken", Status: corev1.ConditionTrue}},
			problem: BadNodeCondition, cause: "pod system/ready is Ready, but the node has condition Broken=True",
		},
		"a failed probe": {
			pods: []corev1.Pod{ready}, probe: ProbeResult{Health: nodes.Unhealthy, Err: errors.New("HTTP status 500")},
			problem: ProbeFails, cause: "pod system/ready is Ready, but the kubelet probe fails: HTTP status 500",
		},
		"a probe that failed for the last leader": {
			pods: []corev1.Pod{ready}, stored: Records{"a": {UnhealthySince: at(0)}},
			problem: ProbeFails, cause: "pod system/ready is Ready, but the kubelet probe fails",
		},
	} {
		t.Run(name, func(t *testing.T) {
			agent := testAgent(t, func(a *settings.Agent) {
				a.NodeConditions = []settings.NodeCondition{{Type: "Broken", Status: corev1.ConditionTrue}}
			})
			node := testNode(0)
			node.Status.Conditions = tc.conditions
			WriteRecords(node, tc.stored)
			probes := map[types.UID]ProbeResult{node.UID: tc.probe}
			got := Observe([]corev1.Node{*node}, []AgentObjects{{Agent: agent, Pods: tc.pods}}, probes)[0].Agents[0]
			if got.Problem != tc.problem || got.Cause != tc.cause {
				t.Errorf("got problem %d, %q; want %d, %q", got.Problem, got.Cause, tc.problem, tc.cause)
			}
		})
	}
}

func TestAPodOfAnotherOwnerIsNotTheAgent(t *testing.T) {
	agent := testAgent(t, func(a *settings.Agent) { a.DaemonSet = "real" })
	for owner, want := range map[string]bool{"real": true, "other": false} {
		pod := testPod("pod", "a", corev1.ConditionTrue)
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: owner, Controller: new(true)}}
		if agent.MatchesPod(pod) != want {
			t.Errorf("a pod of DaemonSet %s counts: %t", owner, !want)
		}
	}
}
