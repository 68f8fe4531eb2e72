package numa

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	quota "k8s.io/apiserver/pkg/quota/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// placementCase is one node whose report never changes, and whose kubelet starts nothing. The reports were
// written from the exporters' source code, and Want is model-labelled from the same reading.
type placementCase struct {
	ID, Name string
	// Node is the Node's allocatable resources, where they matter.
	Node   corev1.ResourceList
	Labels map[string]string
	NUMA   json.RawMessage
	NRT    *struct {
		NodeResourceTopology
		FingerprintOf []string
	}
	// CNR is a status in which the consumer "@name" stands for the resident of that name.
	CNR json.RawMessage
	// Residents are on the node already. They are Running unless they have a Phase.
	Residents []struct {
		corev1.Pod
		Phase corev1.PodPhase
	}
	// The scheduler is given Pods, or else Count copies of Pod. It must bind Want of them.
	Pods  []*corev1.Pod
	Pod   *corev1.Pod
	Count int
	Want  int
}

func TestReportsOfRealExportersBindTheRightPods(t *testing.T) {
	data, err := os.ReadFile("testdata/placement.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []placementCase
	if err := json.Unmarshal(data, &cases); err != nil {
		t.Fatal(err)
	}
	for _, tc := range cases {
		t.Run(tc.ID, func(t *testing.T) {
			r := tc.start(t)
			bound := 0
			for _, pod := range tc.pending() {
				if err := r.schedule(pod); err != nil {
					t.Logf("%s waits: %v", pod.Name, err)
				} else {
					bound++
				}
			}
			if bound != tc.Want {
				t.Errorf("%s: %d pods are bound, want %d", tc.Name, bound, tc.Want)
			}
		})
	}
}

// start is a scheduler that has just listed the case's objects.
func (tc placementCase) start(t *testing.T) *rig {
	r := newRig(t, func(args *settings.NUMA) {
		if tc.NUMA == nil {
			return
		}
		if err := json.Unmarshal(tc.NUMA, args); err != nil {
			t.Fatal(err)
		}
	})
	r.Ledger = ledger.New(r.clock)
	r.info.SetNode(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: testNode, Labels: tc.Labels},
		Status:     corev1.NodeStatus{Allocatable: tc.Node},
	})
	r.SetNode(r.info.Node())
	if tc.NRT != nil {
		tc.NRT.Name = testNode
		var covered []*corev1.Pod
		for _, name := range tc.NRT.FingerprintOf {
			covered = append(covered, named(&corev1.Pod{}, name))
		}
		r.report(fingerprinted(&tc.NRT.NodeResourceTopology, covered...))
	}
	if tc.CNR != nil {
		status := regexp.MustCompile(`"@([^"]+)"`).ReplaceAll(tc.CNR, []byte(`"default/${1}/uid-${1}"`))
		cnr := &nodes.CustomNodeResource{ObjectMeta: metav1.ObjectMeta{Name: testNode}, Status: status}
		if err := r.SetCNR(cnr); err != nil {
			t.Fatal(err)
		}
	}
	for _, resident := range tc.Residents {
		// The scheduler's cache leaves out pods that have finished.
		if resident.Phase == "" {
			r.occupy(r.start(named(&resident.Pod, resident.Name)))
		}
	}
	r.MarkSynced()
	return r
}

func (tc placementCase) pending() (pods []*corev1.Pod) {
	templates := tc.Pods
	if tc.Pod != nil {
		templates = slices.Repeat([]*corev1.Pod{tc.Pod}, cmp.Or(tc.Count, 1))
	}
	for i, template := range templates {
		pods = append(pods, named(template, fmt.Sprint("pod-", i)))
	}
	return pods
}

func named(template *corev1.Pod, name string) *corev1.Pod {
	pod := template.DeepCopy()
	pod.Namespace = metav1.NamespaceDefault
	pod.Name = name
	pod.UID = types.UID("uid-" + name)
	return pod
}

// occupy adds a pod to kube-scheduler's own picture of the node.
func (r *rig) occupy(pod *corev1.Pod) *corev1.Pod {
	info, err := framework.NewPodInfo(pod)
	if err != nil {
		r.Fatal(err)
	}
	r.info.AddPodInfo(info)
	return pod
}

// schedule binds a pod, or says why it waits.
func (r *rig) schedule(pod *corev1.Pod) error {
	if err := r.checkTotals(pod); err != nil {
		return err
	}
	cycle, status := r.filter(pod)
	if status.IsSuccess() {
		status = r.plugin.Reserve(r.Context(), cycle, pod, testNode)
	}
	if !status.IsSuccess() {
		return status.AsError()
	}
	if dataOf(cycle).bindGate != nil {
		return errors.New("its bind is held")
	}
	r.occupy(r.land(pod))
	return nil
}

// checkTotals stands in for NodeResourcesFit, on the resources that the Node lists.
func (r *rig) checkTotals(pod *corev1.Pod) error {
	requested := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for _, other := range r.info.GetPods() {
		requested = quota.Add(requested, resourcehelper.PodRequests(other.GetPod(), resourcehelper.PodResourcesOptions{}))
	}
	if fits, exceeded := quota.LessThanOrEqual(requested, r.info.Node().Status.Allocatable); !fits {
		return fmt.Errorf("insufficient %v", exceeded)
	}
	return nil
}
