package scheduler_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

type capacity struct {
	Fits, FitsByTotals int
	OneMore            *struct {
		Node string
		Pods []string
	}
}

func TestExactlyAsManyPodsRunAsCapacitySaid(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "4", "--gpus", "2", "--report", "keelson", "--report-lag", "0s")
	c.Merge(t, Read[corev1.Node](t, c, "", "node-0"), `{"spec":{"unschedulable":true}}`)
	r := rand.New(rand.NewPCG(3, 4))
	for i := range 7 {
		pod := shapes.Pod(fmt.Sprint("resident-", i), fmt.Sprintf("%d memory=%dGi", 1+r.IntN(7), 1+r.IntN(20)))
		AwaitPhase(t, c, CreatePod(t, c, metav1.NamespaceDefault, pod), corev1.PodRunning)
	}
	for i := range 6 {
		pod := shapes.Burstable(shapes.Pod(fmt.Sprint("plain-", i), "700m"))
		pod.Labels = map[string]string{"app": []string{"apart", "other", "other"}[i%3]}
		pod.Spec.NodeName = fmt.Sprint("node-", 1+i%3)
		AwaitPhase(t, c, CreatePod(t, c, metav1.NamespaceDefault, pod), corev1.PodRunning)
	}
	apart := shapes.Pod("", "2")
	apart.Labels = map[string]string{"app": "apart"}
	apart.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: corev1.LabelHostname, NamespaceSelector: &metav1.LabelSelector{}, LabelSelector: &metav1.LabelSelector{MatchLabels: apart.Labels}},
		},
	}}
	for name, tc := range map[string]struct {
		pod   *corev1.Pod
		flags string
	}{
		"by CPUs":          {shapes.Pod("", "9"), "--cpu 9 --memory 1Gi"},
		"by memory":        {shapes.Pod("", "1 memory=35Gi"), "--cpu 1 --memory 35Gi"},
		"by GPUs":          {shapes.Pod("", "5 nvidia.com/gpu=2"), "--cpu 5 --memory 1Gi --resource nvidia.com/gpu=2"},
		"on one node":      {OnNode("node-2", shapes.Pod("", "4")), "--cpu 4 --memory 1Gi --selector kubernetes.io/hostname=node-2"},
		"not aligned":      {pod: shapes.Burstable(shapes.Pod("", "7"))},
		"by anti-affinity": {pod: apart},
	} {
		t.Run(name, func(t *testing.T) {
			namespace := c.Namespace(t)
			tc.pod.Namespace = namespace
			args := strings.Fields("capacity " + tc.flags)
			if tc.flags == "" {
				args = append(args, "--filename", FileOf(t, tc.pod))
			}
			awaitCurrentReports(t, c)
			said := runForJSON[capacity](t, c, args...)
			Must(t, Want(fmt.Sprintf("whether %+v is plausible", said), said.Fits > 0 && said.Fits <= said.FitsByTotals, true))
			create := func(i int) *corev1.Pod {
				pod := tc.pod.DeepCopy()
				pod.Name = fmt.Sprint("copy-", i)
				return CreatePod(t, c, namespace, pod)
			}
			for i := range said.Fits {
				AwaitPhase(t, c, create(i), corev1.PodRunning)
			}
			awaitCurrentReports(t, c)
			extra := create(said.Fits)
			AwaitUnschedulable(t, c, extra, "nodes are available")
			Must(t, Want("the capacity now", runForJSON[capacity](t, c, args...).Fits, 0))

			Must(t, c.Delete(t.Context(), extra))
			Must(t, c.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace(namespace)))
			Eventually(t, func() error { return Want("pods", len(c.Pods(t, namespace)), 0) })
		})
	}
}

func TestCapacityNamesTheFewestPodsToMove(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "2", "--report", "keelson", "--report-lag", "0s")
	// That leaves 5 and 6 CPUs in the zones of node-0, and 7 and 3 in those of node-1.
	for _, pod := range []*corev1.Pod{
		OnNode("node-0", shapes.Pod("a", "10")), OnNode("node-0", shapes.Pod("b", "9")),
		OnNode("node-1", shapes.Pod("c", "4")), OnNode("node-1", shapes.Pod("d", "4")), OnNode("node-1", shapes.Pod("e", "12")),
	} {
		pod.Spec.NodeName, pod.Spec.NodeSelector = pod.Spec.NodeSelector[corev1.LabelHostname], nil
		AwaitPhase(t, c, CreatePod(t, c, metav1.NamespaceDefault, pod), corev1.PodRunning)
	}
	awaitCurrentReports(t, c)
	said := runForJSON[capacity](t, c, "capacity", "--cpu", "10", "--memory", "1Gi")
	Must(t, Want("whether moves were found", said.OneMore != nil, true))
	Must(t, errors.Join(Want("fits", said.Fits, 0), Want("by totals", said.FitsByTotals, 2), Want("the pods to move", len(said.OneMore.Pods), 1)))

	moved := Read[corev1.Pod](t, c, metav1.NamespaceDefault, strings.TrimPrefix(said.OneMore.Pods[0], "default/"))
	Must(t, c.Delete(t.Context(), moved))
	AwaitPhase(t, c, CreatePod(t, c, metav1.NamespaceDefault, OnNode(said.OneMore.Node, shapes.Pod("one-more", "10"))), corev1.PodRunning)
	AwaitPhase(t, c, CreatePod(t, c, metav1.NamespaceDefault, shapes.Pod("replacement", "4")), corev1.PodRunning)
}
