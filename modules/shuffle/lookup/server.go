// Package lookup has the reads of the cluster and of Uniffle that the controller, the webhooks and the commands share.
package lookup

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/shuffle/drain"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// Server looks up the node of a server's pod. Only a live read may find that the node is gone.
func Server(ctx context.Context, cache, live client.Reader, pod *corev1.Pod) (observed.Server, error) {
	s := observed.Server{Pod: pod, PollErr: observed.ErrNotPolled}
	if pod.Spec.NodeName == "" {
		return s, nil
	}
	key := client.ObjectKey{Name: pod.Spec.NodeName}
	node := &corev1.Node{}
	err := cache.Get(ctx, key, node, client.UnsafeDisableDeepCopy)
	if err != nil {
		node = &corev1.Node{}
		err = live.Get(ctx, key, node)
	}
	s.NodeGone = apierrors.IsNotFound(err)
	s.NodeLeaving = observed.NodeLeaving(node)
	return s, client.IgnoreNotFound(err)
}

// PollServer asks a server what it holds, and stores the answer or the error in s.
func PollServer(ctx context.Context, c *uniffle.Client, s *observed.Server) {
	if !s.WorthPolling() {
		return
	}
	load, err := c.Load(ctx, s.HTTPAddress())
	if err != nil {
		s.PollErr = err
		return
	}
	s.Load = &load
}

// PreemptorWaiting reports whether the pod for which a scheduler tried to preempt the victim still needs a node.
func PreemptorWaiting(ctx context.Context, cache client.Reader, victim *corev1.Pod) (bool, error) {
	id := victim.Annotations[server.PreemptorAnnotation]
	parts := strings.Split(id, "/")
	if len(parts) != 3 {
		return false, nil
	}
	preemptor := &corev1.Pod{}
	if err := cache.Get(ctx, client.ObjectKey{Namespace: parts[0], Name: parts[1]}, preemptor); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	return drain.PreemptorID(preemptor) == id && drain.WaitsForNominatedNode(preemptor), nil
}
