package leader

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/platform/health"
)

// The leader describes itself on the Lease, where "keelson status" reads it.
const (
	// moduleLabel, followed by a module's name, says whether the leader runs that module.
	moduleLabel = "keelson.io/module-"
	// healthAnnotation holds the state of each module that has something to report, as JSON.
	healthAnnotation = "keelson.io/module-health"
)

// defaultLeaseSeconds is client-go's usual duration, for a Lease that states none.
const defaultLeaseSeconds = 15

// IsHeld reports whether a Lease, ours or another program's, was renewed recently enough to be in force.
func IsHeld(lease *coordinationv1.Lease, now time.Time) bool {
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, defaultLeaseSeconds)) * time.Second
	return lease.Spec.RenewTime != nil && now.Sub(lease.Spec.RenewTime.Time) < duration
}

// Host returns the host of the replica that holds keelson's Lease, or false if none does.
func Host(lease *coordinationv1.Lease, now time.Time) (string, bool) {
	host, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
	if host == "" || !IsHeld(lease, now) {
		return "", false
	}
	return host, true
}

// Runs returns whether the last holder of the Lease ran a module, if it said so.
func Runs(lease *coordinationv1.Lease, module string) (runs, said bool) {
	value, said := lease.Labels[moduleLabel+module]
	return value == "true", said
}

// Health returns the modules' health, as of the last renewal.
func Health(lease *coordinationv1.Lease) (map[string]health.Report, error) {
	states := map[string]health.Report{}
	text, found := lease.Annotations[healthAnnotation]
	if !found {
		return states, nil
	}
	if err := json.Unmarshal([]byte(text), &states); err != nil {
		return nil, fmt.Errorf("annotation %s of the Lease: %w", healthAnnotation, err)
	}
	return states, nil
}

func moduleLabels(modules config.Modules) map[string]string {
	labels := map[string]string{}
	for _, module := range modules {
		labels[moduleLabel+module.Name] = strconv.FormatBool(module.Enabled)
	}
	return labels
}

// healthWriter adds the modules' health to each renewal. client-go's lock can set labels, but not annotations.
type healthWriter struct {
	coordinationclient.LeaseInterface
	modules *health.Registry
}

func (w healthWriter) Leases(string) coordinationclient.LeaseInterface { return w }

func (w healthWriter) Update(ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	delete(lease.Annotations, healthAnnotation)
	summary := w.modules.Reports()
	released := ptr.Deref(lease.Spec.HolderIdentity, "") == ""
	if len(summary) > 0 && !released {
		text, err := json.Marshal(summary)
		if err != nil {
			return nil, err
		}
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, healthAnnotation, string(text))
	}
	return w.LeaseInterface.Update(ctx, lease, options)
}
