// Package rollout decides which changes of the spec reach the servers' StatefulSet and the coordinators'
// Deployments, and when. It does no I/O.
//
// All of its state is in one annotation on each workload, so any pass can carry on after a crash.
package rollout

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/render"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

const (
	// appliedAnnotation is on the workload, so that it changes in the same write as the template.
	appliedAnnotation = "keelson.io/applied"
	restartAnnotation = "kubectl.kubernetes.io/restartedAt"
)

// Applied records which spec a Deployment or StatefulSet stands for. Users' clusters store its JSON form.
type Applied struct {
	// Template is the digest of the pod template that the user asked for.
	Template string `json:"template"`
	// Improved is the digest of the template that was written. It is empty if that is the one asked for.
	Improved string `json:"improved,omitempty"`
	// Adopted is true while the live template is still the one that Uniffle's operator wrote.
	Adopted bool `json:"adopted,omitempty"`

	// The remaining fields are for servers only.

	// Sync and Reset together store a syncState.
	Sync  bool `json:"sync,omitempty"`
	Reset bool `json:"reset,omitempty"`
	// Replicas is how many servers there should be. The StatefulSet has more while a scale-down drains.
	Replicas int32 `json:"replicas,omitempty"`
	// Strategy is the digest of the upgrade strategy that was last applied.
	Strategy string `json:"strategy,omitempty"`
	// Upgrade is nil unless an upgrade is under way.
	Upgrade *Upgrade `json:"upgrade,omitempty"`
}

// Upgrade is under way until every server in its scope is replaced, Ready and registered.
type Upgrade struct {
	v1alpha1.UpgradeStrategy `json:",inline"`
	// Restart lists the pods that are replaced even if they are up to date.
	Restart []types.UID `json:"restart,omitempty"`
}

// Managed reports whether keelson has written the workload before. Otherwise it is yet to be adopted.
func Managed(obj metav1.Object) bool { return obj.GetAnnotations()[appliedAnnotation] != "" }

// AppliedOf reads a workload's record. It returns false if there is none that can be read.
func AppliedOf(obj metav1.Object) (Applied, bool) {
	var a Applied
	err := json.Unmarshal([]byte(obj.GetAnnotations()[appliedAnnotation]), &a)
	return a, err == nil
}

func (a *Applied) storeIn(obj metav1.Object) {
	encoded, _ := json.Marshal(a) // Plain fields always encode.
	obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{appliedAnnotation: string(encoded)}))
}

// rollTo records that the workload moves to the improved template, which restarts its pods.
func (a *Applied) rollTo(t render.Templates) {
	a.Template = workload.Digest(t.Requested)
	a.Improved = workload.Digest(t.Improved)
	a.Adopted = false
}

// writeTemplate sets the recorded template, which undoes other people's edits. It changes nothing if the recorded
// template cannot be rendered, because the spec has moved on or because another release or operator wrote it.
func (a *Applied) writeTemplate(live *corev1.PodTemplateSpec, t render.Templates) {
	if a.Adopted || a.Template != workload.Digest(t.Requested) {
		return
	}
	switch a.Improved {
	case "":
		setTemplate(live, t.Requested)
	case workload.Digest(t.Improved):
		setTemplate(live, t.Improved)
	}
}

// setTemplate keeps the annotation of "kubectl rollout restart", because dropping it would restart the pods again.
func setTemplate(live *corev1.PodTemplateSpec, want corev1.PodTemplateSpec) {
	restartedAt, restarted := live.Annotations[restartAnnotation]
	*live = *want.DeepCopy()
	if restarted {
		metav1.SetMetaDataAnnotation(&live.ObjectMeta, restartAnnotation, restartedAt)
	}
}
