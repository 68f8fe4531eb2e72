package kubescheduler

import (
	"bytes"
	"cmp"
	"time"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/keelson-io/keelson/modules/scheduler/gangs"
)

const batchSortName = "BatchSort"

// batchSort is PrioritySort, but puts equal pods side by side if they were queued in the same
// second. Only a run of equal pods is batched, and the pods of several workloads come interleaved.
//
// A gang keeps the place of its creation, so that room goes to the oldest that fits. One that
// is partly bound comes before all else, as the room for its other members is still free.
type batchSort struct{ gangs *gangs.Registry }

func (batchSort) Name() string { return batchSortName }

func (s batchSort) Less(a, b fwk.QueuedEntityInfo) bool {
	if first, second := s.partlyBound(a), s.partlyBound(b); first != second {
		return first
	}
	if order := cmp.Or(cmp.Compare(b.GetPriority(), a.GetPriority()), cmp.Compare(timeOf(a).Unix(), timeOf(b).Unix())); order != 0 {
		return order < 0
	}
	return cmp.Or(bytes.Compare(signatureOf(a), signatureOf(b)), a.GetTimestamp().Compare(b.GetTimestamp())) < 0
}

func (s batchSort) partlyBound(entity fwk.QueuedEntityInfo) bool {
	gang, isGang := entity.(*framework.QueuedPodGroupInfo)
	return isGang && s.gangs.Standing(gangs.Key{Namespace: gang.Namespace, Name: gang.Name}).PartlyBound
}

func timeOf(entity fwk.QueuedEntityInfo) time.Time {
	if gang, isGang := entity.(*framework.QueuedPodGroupInfo); isGang && gang.PodGroup != nil {
		return gang.PodGroup.CreationTimestamp.Time
	}
	return entity.GetTimestamp()
}

// signatureOf is nil for what cannot be batched.
func signatureOf(entity fwk.QueuedEntityInfo) fwk.PodSignature {
	if pod, ok := entity.(*framework.QueuedPodInfo); ok {
		return pod.PodSignature
	}
	return nil
}
