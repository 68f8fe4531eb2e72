package crd

import (
	"context"
	"fmt"
	"sync"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/lenient"
)

// undecodableObjects reports the objects of one kind that lost a field in decoding: in the log, a metric, an Event and the module's health.
type undecodableObjects struct {
	crd    string
	gauge  prometheus.Gauge
	events events.EventRecorder
	log    logr.Logger

	mu      sync.Mutex
	objects map[types.UID]undecodableObject
	leading bool
}

type undecodableObject struct {
	object client.Object
	fault  string
	line   string
}

func newUndecodableObjects(crd string, gauge prometheus.Gauge, recorder events.EventRecorder, log logr.Logger) *undecodableObjects {
	return &undecodableObjects{crd: crd, gauge: gauge, events: recorder, log: log, objects: map[types.UID]undecodableObject{}}
}

func (u *undecodableObjects) set(obj client.Object) {
	fault := lenient.Fault(obj)
	if fault == nil {
		u.remove(obj)
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.objects[obj.GetUID()].fault == fault.Error() {
		return
	}
	entry := undecodableObject{object: obj, fault: fault.Error(), line: fmt.Sprintf("%s %s: %v", u.crd, klog.KObj(obj), fault)}
	u.objects[obj.GetUID()] = entry
	u.gauge.Set(float64(len(u.objects)))
	u.log.Error(fault, "Cannot decode all of an object", "object", klog.KObj(obj).String())
	if u.leading {
		u.sendEvent(entry)
	}
}

func (u *undecodableObjects) remove(obj client.Object) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.objects, obj.GetUID())
	u.gauge.Set(float64(len(u.objects)))
}

// startEvents is called on the leader, since a follower may not write Events.
func (u *undecodableObjects) startEvents(context.Context) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.leading = true
	for _, entry := range u.objects {
		u.sendEvent(entry)
	}
	return nil
}

func (u *undecodableObjects) sendEvent(entry undecodableObject) {
	u.events.Eventf(entry.object, nil, corev1.EventTypeWarning, "Undecodable", "Decode",
		"keelson cannot decode all of this object. Correct or remove the field: %.800s", entry.fault)
}

func (u *undecodableObjects) describe() []string {
	u.mu.Lock()
	defer u.mu.Unlock()
	var lines []string
	for _, entry := range u.objects {
		lines = append(lines, entry.line)
	}
	return lines
}
