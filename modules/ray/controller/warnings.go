package controller

import (
	"fmt"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/lru"
)

// warningRecorder repeats admission's warnings as Events. The author of a RayJob or RayService would not see them
// otherwise, because it is KubeRay's operator that creates the cluster.
type warningRecorder struct {
	events events.EventRecorder
	// recorded holds the recordedWarnings of each cluster, by UID.
	recorded *lru.Cache
}

type recordedWarnings struct {
	generation int64
	warnings   []string
}

// record calls lookUp once for each generation of a cluster, and sends an Event for each warning that is new.
func (w *warningRecorder) record(cluster *rayv1.RayCluster, lookUp func() []string) {
	cached, _ := w.recorded.Get(cluster.UID)
	previous, _ := cached.(recordedWarnings)
	if previous.generation == cluster.Generation {
		return
	}
	warnings := lookUp()
	w.recorded.Add(cluster.UID, recordedWarnings{generation: cluster.Generation, warnings: warnings})

	sent := 0
	for _, warning := range warnings {
		if slices.Contains(previous.warnings, warning) {
			continue
		}
		// The actions differ because the recorder folds Events that differ only in their text into one.
		sent++
		w.send(cluster, fmt.Sprint("Advise", sent), warning)
	}
}

// send cuts a warning short, because the API server refuses an Event whose note is over 1024 bytes.
func (w *warningRecorder) send(cluster *rayv1.RayCluster, action, warning string) {
	const reason = "ProtectionWarning"
	warning = fmt.Sprintf("%.900s", warning)
	w.events.Eventf(cluster, nil, corev1.EventTypeWarning, reason, action, "%s", warning)

	owner := metav1.GetControllerOf(cluster)
	if owner == nil {
		return
	}
	reference := &corev1.ObjectReference{
		APIVersion: owner.APIVersion,
		Kind:       owner.Kind,
		Namespace:  cluster.Namespace,
		Name:       owner.Name,
		UID:        owner.UID,
	}
	w.events.Eventf(reference, cluster, corev1.EventTypeWarning, reason, action, "RayCluster %s: %s", cluster.Name, warning)
}
