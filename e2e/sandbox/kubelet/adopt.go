package kubelet

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
)

// nodeNamed is nil for a node that has no simulated kubelet.
func (k *Kubelets) nodeNamed(name string) *node {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.nodes[name]
}

// adopt gives a kubelet to a Node that an autoscaler has created. The first sync then starts it.
func (k *Kubelets) adopt(object *corev1.Node) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if object.Annotations[knobs.Adopt] == "" || k.nodes[object.Name] != nil {
		return nil
	}
	if len(k.nodes) >= MaxNodes {
		return fmt.Errorf("the sandbox has had %d nodes, which is the most", MaxNodes)
	}
	n, err := k.newNode(object.Name, len(k.nodes))
	if err != nil {
		return err
	}
	n.adopted = true
	k.nodes[n.name] = n
	return nil
}

// syncAdopted starts an adopted node, or does what follows from its deletion. It reports whether the node is gone.
func (k *Kubelets) syncAdopted(ctx context.Context, n *node) (gone bool, _ error) {
	live, err := k.nodeInfo.Get(n.name)
	if apierrors.IsNotFound(err) {
		return true, k.powerOff(ctx, n)
	}
	if n.object != nil {
		return false, nil
	}
	labels := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, corev1.LabelHostname, live.Name)
	labelled, err := k.kube.CoreV1().Nodes().Patch(ctx, n.name, types.MergePatchType, labels, metav1.PatchOptions{})
	if err != nil {
		return false, err
	}
	labelled.Status = n.status()
	started, err := k.kube.CoreV1().Nodes().UpdateStatus(ctx, labelled, metav1.UpdateOptions{})
	if err != nil {
		return false, err
	}
	n.object = started
	k.queueReport(n)
	return false, nil
}

// powerOff stops what still runs on a deleted node, and removes its pods as the controller manager would.
func (k *Kubelets) powerOff(ctx context.Context, n *node) error {
	for _, state := range n.pods {
		if state.active {
			k.release(ctx, n, state)
		}
	}
	objects, errs := k.pods.ByIndex(byNode, n.name)
	for _, obj := range objects {
		pod := obj.(*corev1.Pod)
		err := k.kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
		})
		errs = errors.Join(errs, client.IgnoreNotFound(err))
	}
	return errs
}
