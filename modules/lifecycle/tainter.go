package lifecycle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform/clients"
	"github.com/keelson-io/keelson/modules/platform/crd"
)

var errNoCNR = errors.New("the node has no CustomNodeResource")

// tainter is the one place that writes records and taints.
type tainter struct {
	client   client.Client
	cnrs     *crd.Kind
	reporter *reporter
	dryRun   bool
	// rehearsed stands in for the Node's annotation during a dry run.
	rehearsed map[types.UID]string
}

func newTainter(cfg settings.Lifecycle, cached clients.Cached, cnrs *crd.Kind, r *reporter) *tainter {
	return &tainter{client: cached, cnrs: cnrs, reporter: r, dryRun: cfg.DryRun, rehearsed: map[types.UID]string{}}
}

// rehearse gives copies of the nodes the records that a dry run did not write.
func (t *tainter) rehearse(all []corev1.Node) {
	kept := map[types.UID]string{}
	for i := range all {
		if text, ok := t.rehearsed[all[i].UID]; ok {
			kept[all[i].UID] = text
			metav1.SetMetaDataAnnotation(&all[i].ObjectMeta, HealthAnnotation, text)
		}
	}
	t.rehearsed = kept
}

// advice merges what the handlers of the given agents ask for.
func advice(node *corev1.Node, agents []*agent) (merged CNRTaintItem, names string) {
	var asking []string
	for _, a := range agents {
		if item, ok := a.handler.GetCNRTaintInfo(node); ok {
			merged = CNRTaintItem{append(merged.Taints, item.Taints...), append(merged.NodeTaints, item.NodeTaints...)}
			asking = append(asking, a.Name)
		}
	}
	return merged, strings.Join(asking, ", ")
}

func (t *tainter) apply(ctx context.Context, v verdict) error {
	var text []byte
	if len(v.records) > 0 {
		text, _ = json.Marshal(v.records) // times and flags always encode
	}
	if t.dryRun {
		t.rehearsed[v.node.UID] = string(text)
		t.reportDryRun(v)
		return nil
	}
	want, agents := advice(v.node, v.taint)
	if err := t.writeNode(ctx, v, string(text), want.NodeTaints, agents); err != nil {
		return fmt.Errorf("patch the Node: %w", err)
	}
	if err := t.writeCNR(ctx, v, want, agents); err != nil {
		return fmt.Errorf("taint the CustomNodeResource: %w", err)
	}
	return nil
}

func (t *tainter) writeNode(ctx context.Context, v verdict, records string, want []corev1.Taint, agents string) error {
	node := *v.node
	node.Annotations, node.Spec.Taints = maps.Clone(node.Annotations), slices.Clone(node.Spec.Taints)
	if metav1.SetMetaDataAnnotation(&node.ObjectMeta, HealthAnnotation, records); records == "" {
		delete(node.Annotations, HealthAnnotation)
	}
	added, lifted := setTaints(&node.ObjectMeta, &node.Spec.Taints, want, nodeTaintID)
	if len(added)+len(lifted) == 0 && maps.Equal(node.Annotations, v.node.Annotations) {
		return nil
	}
	if err := t.client.Patch(ctx, node.DeepCopy(), clients.MergeFromWithOptimisticLock(v.node)); err != nil {
		return err
	}
	t.report(v, added, lifted, agents)
	for a, s := range v.sightings {
		if s.shutOut && v.records[a.Name].Tainted {
			t.reporter.warn(v.node, "TaintWithheld", fmt.Sprintf("Agent %s has no pod here, and our taint would keep out its next. Let its DaemonSet tolerate %s", a.Name, TaintKey))
		}
	}
	return nil
}

func (t *tainter) writeCNR(ctx context.Context, v verdict, want CNRTaintItem, agents string) error {
	before := &nodes.CustomNodeResource{}
	found, err := t.cnrs.Get(ctx, client.ObjectKey{Name: v.node.Name}, before)
	if err != nil || !found && len(want.Taints) == 0 {
		return err
	}
	if !found {
		t.reporter.warn(v.node, "CannotTaint", "Agent "+agents+" is down, but there is no CustomNodeResource to taint, so nothing is evicted. Install its CRD, or use handler node")
		return errNoCNR
	}
	cnr := before.DeepCopy()
	added, lifted := setTaints(&cnr.ObjectMeta, &cnr.Spec.Taints, want.Taints, cnrTaintID)
	if len(added)+len(lifted) == 0 && maps.Equal(cnr.Annotations, before.Annotations) {
		return nil
	}
	if err := t.client.Patch(ctx, cnr, clients.MergeFromWithOptimisticLock(before)); err != nil {
		return err
	}
	t.report(v, added, lifted, agents)
	return nil
}

func (t *tainter) report(v verdict, added, lifted []string, agents string) {
	for _, id := range added {
		t.reporter.did(tainted(), v.node, nil, fmt.Sprintf("Placed %s, as agent %s is unhealthy", id, agents))
	}
	for _, id := range lifted {
		t.reporter.did(untainted(), v.node, nil, "Lifted "+id)
	}
}

func (t *tainter) reportDryRun(v verdict) {
	for _, a := range v.taint {
		if !v.stored[a.Name].Tainted {
			t.reporter.did(tainted(), v.node, nil, "agent "+a.Name+" is unhealthy, so the node would be tainted")
		}
	}
	for name, r := range v.stored {
		if r.Tainted && !v.records[name].Tainted {
			t.reporter.did(untainted(), v.node, nil, "the taint for agent "+name+" would be lifted")
		}
	}
}
