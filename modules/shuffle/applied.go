package shuffle

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

const (
	// appliedAnnotation sits on the workload, so that it changes in one write with the template.
	appliedAnnotation = "keelson.io/applied"
	restartAnnotation = "kubectl.kubernetes.io/restartedAt"
)

// applied records which spec a Deployment or StatefulSet stands for.
type applied struct {
	// Template digests the pod template that the user asked for.
	Template string `json:"template"`
	// Improved digests the template that was written. It is empty if that is the one asked for.
	Improved string `json:"improved,omitempty"`
	// Adopted says that the live template is still that of Uniffle's operator.
	Adopted bool `json:"adopted,omitempty"`

	// The rest is for servers. Sync is the spec's value when it was last seen.
	Sync bool `json:"sync,omitempty"`
	// Reset says that sync may be false only because Uniffle's operator reset it.
	Reset    bool     `json:"reset,omitempty"`
	Replicas int32    `json:"replicas,omitempty"`
	Strategy string   `json:"strategy,omitempty"`
	Upgrade  *upgrade `json:"upgrade,omitempty"`
}

// upgrade is under way until every server in its scope is replaced and Ready.
type upgrade struct {
	v1alpha1.UpgradeStrategy `json:",inline"`
	// Restart lists the pods that go even if they are up to date.
	Restart []types.UID `json:"restart,omitempty"`
}

func appliedOf(obj metav1.Object) (a applied, ok bool) {
	err := json.Unmarshal([]byte(obj.GetAnnotations()[appliedAnnotation]), &a)
	return a, err == nil
}

func (a applied) store(obj metav1.Object) {
	text, _ := json.Marshal(a) // plain fields always encode
	obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{appliedAnnotation: string(text)}))
}

// rollTo records that the workload moves to the improved template, which restarts its pods.
func (a *applied) rollTo(t templates) {
	a.Template = workload.Digest(t.asked)
	a.Improved = workload.Digest(t.improved)
	a.Adopted = false
}

// writeTemplate sets the template that a records, which undoes others' edits. It leaves live as it is
// if that template cannot be rendered: the spec has moved on, or another release or operator wrote it.
func (a applied) writeTemplate(live *corev1.PodTemplateSpec, t templates) {
	if a.Adopted || a.Template != workload.Digest(t.asked) {
		return
	}
	switch a.Improved {
	case "":
		setTemplate(live, t.asked)
	case workload.Digest(t.improved):
		setTemplate(live, t.improved)
	}
}

// setTemplate keeps the mark of "kubectl rollout restart", as dropping it would restart again.
func setTemplate(live *corev1.PodTemplateSpec, want corev1.PodTemplateSpec) {
	restarted, ok := live.Annotations[restartAnnotation]
	*live = *want.DeepCopy()
	if ok {
		metav1.SetMetaDataAnnotation(&live.ObjectMeta, restartAnnotation, restarted)
	}
}
