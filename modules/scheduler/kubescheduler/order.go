package kubescheduler

import (
	"bytes"
	"cmp"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

const batchSortName = "BatchSort"

// batchSort is PrioritySort, but puts equal pods side by side if they were queued in the same
// second. Only a run of equal pods is batched, and the pods of several workloads come interleaved.
type batchSort struct{}

func (batchSort) Name() string { return batchSortName }

func (batchSort) Less(a, b fwk.QueuedEntityInfo) bool {
	if order := cmp.Or(cmp.Compare(b.GetPriority(), a.GetPriority()), cmp.Compare(a.GetTimestamp().Unix(), b.GetTimestamp().Unix())); order != 0 {
		return order < 0
	}
	return cmp.Or(bytes.Compare(signatureOf(a), signatureOf(b)), a.GetTimestamp().Compare(b.GetTimestamp())) < 0
}

// signatureOf is nil for what cannot be batched.
func signatureOf(entity fwk.QueuedEntityInfo) fwk.PodSignature {
	if pod, ok := entity.(*framework.QueuedPodInfo); ok {
		return pod.PodSignature
	}
	return nil
}
