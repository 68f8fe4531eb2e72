package kubelet

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	katalyst "github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
)

// snapshot is a report as of one moment.
type snapshot struct {
	taken  time.Time
	report runtime.Object
}

func (k *Kubelets) snapshot(n *node) snapshot {
	switch {
	case n.nfd != nil:
		return snapshot{taken: time.Now(), report: n.nfd.Report()}
	case k.Report == "keelson":
		return snapshot{taken: time.Now(), report: n.machine.OwnReport(n.name)}
	case k.Report == "cnr":
		return snapshot{taken: time.Now(), report: n.machine.CNR(n.name)}
	default:
		return snapshot{taken: time.Now(), report: n.machine.NRT(n.name)}
	}
}

func (k *Kubelets) queueReport(n *node) { k.queue(n, k.snapshot(n)) }

// queueHalfDoneReports is called for a pod that has just been admitted.
func (k *Kubelets) queueHalfDoneReports(n *node, uid types.UID) {
	if n.nfd == nil {
		return
	}
	for _, report := range n.nfd.HalfDone(uid) {
		k.queue(n, snapshot{taken: time.Now(), report: report})
	}
}

func (k *Kubelets) queue(n *node, s snapshot) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unsent = append(n.unsent, s)
	k.reports.Add(n.name)
}

// publishDue sends the newest snapshot that is as old as the lag. NFD skips none, so for it that is the oldest.
func (k *Kubelets) publishDue(ctx context.Context, n *node) error {
	lag, err := time.ParseDuration(k.annotation(n, knobs.ReportLag))
	if err != nil {
		lag = k.ReportLag
	}
	n.mu.Lock()
	unsent := n.unsent
	n.mu.Unlock()
	due := 0
	for due < len(unsent) && time.Since(unsent[due].taken) >= lag {
		due++
	}
	if due < len(unsent) {
		k.reports.AddAfter(n.name, lag-time.Since(unsent[due].taken))
	}
	if due == 0 {
		return nil
	}
	if k.Report == "nfd" && due > 1 {
		due = 1
		k.reports.Add(n.name)
	}
	if err := k.publish(ctx, n, unsent[due-1]); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unsent = n.unsent[due:]
	return nil
}

func (k *Kubelets) publish(ctx context.Context, n *node, s snapshot) error {
	if n.unreported {
		return nil
	}
	data, err := json.Marshal(s.report)
	if err != nil {
		return err
	}
	if k.Report == "cnr" {
		err = k.publishCNR(ctx, n.name, data)
	} else {
		err = k.apply(ctx, nrt.SchemeGroupVersion.WithResource("noderesourcetopologies"), n.name, data)
	}
	if err != nil {
		return fmt.Errorf("publish the report of %s: %w", n.name, err)
	}
	return nil
}

// publishCNR writes the status of a CustomNodeResource, and creates the object first if there is none.
func (k *Kubelets) publishCNR(ctx context.Context, name string, data []byte) error {
	resource := katalyst.SchemeGroupVersion.WithResource("customnoderesources")
	err := k.apply(ctx, resource, name, data, "status")
	if !apierrors.IsNotFound(err) {
		return err
	}
	if err := k.apply(ctx, resource, name, data); err != nil {
		return err
	}
	return k.apply(ctx, resource, name, data, "status")
}

func (k *Kubelets) apply(ctx context.Context, resource schema.GroupVersionResource, name string, data []byte, subresources ...string) error {
	options := metav1.PatchOptions{FieldManager: "sandbox-exporter", Force: new(true)}
	_, err := k.dynamic.Resource(resource).Patch(ctx, name, types.ApplyPatchType, data, options, subresources...)
	return err
}
