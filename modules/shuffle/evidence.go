package shuffle

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// propagation is the longest that the kubelet and a coordinator take, by default,
// to pass on a change of the exclusion file.
const propagation = 3 * time.Minute

// evidence is what Uniffle said during one pass.
type evidence struct {
	// asked and answered bracket the questions to the coordinators and the servers.
	asked, answered time.Time
	views           []uniffle.View // one for each coordinator that answered
	// noCoordinators says that none is left, nor will come, to assign work.
	noCoordinators bool
	excluded       []string // our lines in the exclusion file
	apps           map[types.UID]appCount
	settings       serverSettings
}

type appCount struct {
	apps int
	err  error
}

// advance moves a drain as far as the evidence carries it, or back.
func advance(d *v1alpha1.Drain, m member, e evidence) {
	d.ServerIDs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(d.ServerIDs, m.ids(e.views, e.settings)))))
	if why := m.stopped(); why != "" {
		d.Step, d.Message, d.ExcludedAt = v1alpha1.StepReleased, "free to go: "+why, nil
		return
	}
	if why := unconfirmed(d, m, e); why != "" {
		d.Step, d.Message, d.ExcludedAt = v1alpha1.StepExcluding, why, nil
		return
	}
	if d.ExcludedAt == nil {
		d.ExcludedAt = new(metav1.NewMicroTime(e.answered))
	}
	// The margin is for an app that was assigned just before, and has yet to register.
	refresh := e.settings.of(m).refresh
	trusted := d.ExcludedAt.Add(refresh + min(refresh, 10*time.Second))
	d.Step = v1alpha1.StepEmptying
	switch count, asked := e.apps[m.UID]; {
	case !asked || count.err != nil:
		d.Message = fmt.Sprintf("its count of apps is unknown (%v); to give up its data, annotate the pod %s=true", count.err, ForceAnnotation)
	case count.apps > 0:
		d.Message = fmt.Sprintf("waiting for %d app(s) to end", count.apps)
	case e.asked.Before(trusted):
		d.Message = "waiting for the server to refresh its count of apps"
	default:
		d.Step, d.Message = v1alpha1.StepReleased, "free to go: it is excluded and holds no app"
	}
}

// unconfirmed says why the server may still be given work, or is empty if it cannot.
func unconfirmed(d *v1alpha1.Drain, m member, e evidence) string {
	switch {
	case e.noCoordinators:
		return ""
	case len(d.ServerIDs) == 0 || slices.ContainsFunc(d.ServerIDs, func(id string) bool { return !slices.Contains(e.excluded, id) }):
		return "writing it into the exclusion file"
	case len(e.views) == 0:
		return "no coordinator answers"
	}
	waiting := 0
	for _, view := range e.views {
		// A server that never registers is never listed, and must not hang a rollback.
		overdue := e.asked.Sub(d.Since.Time) > propagation
		if slices.ContainsFunc(view.Assignable, m.is) || !slices.ContainsFunc(view.Excluded, m.is) && !overdue {
			waiting++
		}
	}
	if waiting > 0 {
		return fmt.Sprintf("waiting for %d of %d coordinators to confirm its exclusion", waiting, len(e.views))
	}
	return ""
}
