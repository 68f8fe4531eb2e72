package kubelet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/machine"
)

// MaxGPUs is the most GPUs that a zone can have.
const MaxGPUs = 64

type node struct {
	name, ip string
	object   *corev1.Node
	machine  *machine.Machine
	pods     map[types.UID]*podState
	// applied has the last value of each annotation that acts when it changes.
	applied map[string]string

	unreported, adopted bool
	// nfd is nil unless that is the kind of report.
	nfd *machine.NFD

	mu     sync.Mutex
	unsent []snapshot
}

func (k *Kubelets) newNode(name string, index int) (*node, error) {
	spec := machine.Standard(k.Policy, k.Scope)
	if index >= k.Nodes-k.DefaultKubelets && index < k.Nodes {
		spec = machine.DefaultKubelet()
	}
	m, err := machine.New(spec)
	if err != nil {
		return nil, err
	}
	for zone := range m.Zones {
		m.SetDevices(knobs.GPU, zone, k.GPUs)
	}
	n := &node{
		name:       name,
		ip:         k.network.node(index),
		machine:    m,
		pods:       map[types.UID]*podState{},
		applied:    map[string]string{},
		unreported: index >= k.Nodes-k.Unreported && index < k.Nodes,
	}
	k.startExporter(n)
	return n, nil
}

func (k *Kubelets) startExporter(n *node) {
	if k.Report == "nfd" {
		n.nfd = n.machine.StartNFD(n.name, rand.New(rand.NewPCG(1, 1)))
	}
}

func (n *node) resources() (capacity, allocatable corev1.ResourceList) {
	total, free := n.machine.NodeResources()
	for _, amounts := range []machine.Amounts{total, free} {
		amounts[corev1.ResourcePods] = 110
		amounts[corev1.ResourceEphemeralStorage] = 1 << 40
	}
	return total.List(), free.List()
}

func (n *node) status() corev1.NodeStatus {
	capacity, allocatable := n.resources()
	return corev1.NodeStatus{
		Capacity:    capacity,
		Allocatable: allocatable,
		Addresses:   []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.ip}},
		NodeInfo:    corev1.NodeSystemInfo{KubeletVersion: "simulated", OperatingSystem: "linux"},
		Conditions: []corev1.NodeCondition{{
			Type:               corev1.NodeReady,
			Status:             corev1.ConditionTrue,
			Reason:             "KubeletReady",
			LastHeartbeatTime:  metav1.Now(),
			LastTransitionTime: metav1.Now(),
		}},
	}
}

func (k *Kubelets) register(ctx context.Context, n *node) (err error) {
	n.object, err = k.kube.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   n.name,
			Labels: map[string]string{corev1.LabelHostname: n.name, corev1.LabelOSStable: "linux"},
		},
		Status: n.status(),
	}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("register %s: %w", n.name, err)
	}
	return k.publish(ctx, n, k.snapshot(n))
}

// applyKnobs acts on the node's annotations that have changed, and reports whether any has.
func (k *Kubelets) applyKnobs(ctx context.Context, n *node) (changed bool, _ error) {
	for _, knob := range []string{knobs.GPUs, knobs.Restart, knobs.Republish} {
		value := k.annotation(n, knob)
		if value == n.applied[knob] {
			continue
		}
		var err error
		switch knob {
		case knobs.GPUs:
			err = k.setGPUs(ctx, n, value)
		case knobs.Restart:
			err = k.restart(ctx, n)
		case knobs.Republish:
			k.startExporter(n)
		}
		if err != nil {
			return false, err
		}
		n.applied[knob] = value
		changed = true
	}
	return changed, nil
}

func (k *Kubelets) setGPUs(ctx context.Context, n *node, perZone string) error {
	counts := strings.Split(perZone, ",")
	for zone := range min(len(counts), len(n.machine.Zones)) {
		count, err := strconv.ParseInt(counts[zone], 10, 64)
		if err != nil || count < 0 || count > MaxGPUs {
			// To try again would not help, and would keep the node's pods from starting.
			klog.FromContext(ctx).Info("Skipping a zone whose number of GPUs is not valid", "node", n.name, "zone", zone, "most", MaxGPUs)
			continue
		}
		n.machine.SetDevices(knobs.GPU, zone, count)
	}
	live, err := k.kube.CoreV1().Nodes().Get(ctx, n.name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	live.Status.Capacity, live.Status.Allocatable = n.resources()
	n.object = live
	_, err = k.kube.CoreV1().Nodes().UpdateStatus(ctx, live, metav1.UpdateOptions{})
	return err
}

// restart admits the node's pods again. Those that no longer fit fail, as rejected pods do.
func (k *Kubelets) restart(ctx context.Context, n *node) error {
	casualties, err := n.machine.Restart(ctx)
	for _, casualty := range casualties {
		state := n.pods[casualty.Pod.UID]
		state.rejection = casualty.Rejection
		k.release(ctx, n, state)
	}
	return err
}
