package shuffle

import (
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// advance moves a drain as far as Uniffle's answers carry it, or back. A server is released when
//
//  1. no coordinator can assign it any more,
//  2. the jobs that were assigned it before have registered with it, and
//  3. it then says that it holds nothing.
func advance(d *v1alpha1.Drain, o *observation, config *v1alpha1.ShuffleServerConfig) {
	m := o.member(d.UID)
	d.ServerIDs = sets.List(sets.New(d.ServerIDs...).Insert(m.ids(o.coordinators)...))
	if why := m.stopped(); why != "" {
		d.Step, d.Message = v1alpha1.StepReleased, "free to go: "+why
		d.ExcludedAt, d.Settling = nil, nil
		return
	}
	if why := unconfirmed(d, m, o); why != "" {
		d.Step, d.Message = v1alpha1.StepExcluding, why
		d.ExcludedAt, d.Settling = nil, nil
		return
	}
	if d.ExcludedAt == nil {
		d.ExcludedAt = new(metav1.NewMicroTime(o.polledFrom))
	}
	unsettled := settle(d, m, o, config)
	switch {
	case !m.idle():
		d.Step, d.Message = v1alpha1.StepEmptying, waitsFor(m)
	case unsettled != "":
		d.Step, d.Message = v1alpha1.StepEmptying, unsettled
	default:
		d.Step, d.Message = v1alpha1.StepReleased, "free to go: it is excluded and holds no app"
	}
}

// waitsFor describes a server that is not idle.
func waitsFor(m member) string {
	if m.load == nil {
		return fmt.Sprintf("its count of apps is unknown (%v); to give up its data, annotate the pod %s=true", m.pollErr, ForceAnnotation)
	}
	return fmt.Sprintf("waiting for %d app(s) to end", max(1, m.load.Apps))
}

// unconfirmed says why the server may still be assigned to a job, or is empty if it cannot.
func unconfirmed(d *v1alpha1.Drain, m member, o *observation) string {
	switch {
	case o.noCoordinatorsLeft():
		return ""
	case len(d.ServerIDs) == 0 || !o.file.ourIDs.HasAll(d.ServerIDs...):
		return "writing it into the exclusion file"
	case len(o.coordinators) == 0:
		return "no coordinator is running"
	}
	for _, c := range o.coordinators {
		if errors.Is(c.err, uniffle.ErrTooOld) {
			return fmt.Sprintf("coordinator %s cannot confirm its exclusion: %v", c.Name, c.err)
		}
		if c.err != nil {
			return fmt.Sprintf("coordinator %s does not answer (%v), and may still assign it; if that lasts, delete the coordinator's pod", c.Name, c.err)
		}
	}
	for _, c := range o.coordinators {
		nodes := c.nodesOf(m)
		assigns := slices.ContainsFunc(nodes, func(node uniffle.Node) bool { return !node.Excluded })
		// That a coordinator excludes the server does not do by itself. It may be going by an old file,
		// and be about to read one that lacks the server. Once it has read ours, every later file has it.
		confirmedBefore := d.Settling != nil && len(nodes) > 0
		if assigns || (!confirmedBefore && !o.file.readBy(c)) {
			return fmt.Sprintf("waiting for coordinator %s to read the exclusion file", c.Name)
		}
	}
	return ""
}

// settle waits for the jobs that were assigned the server just before its exclusion. It says what it waits for, or
// is empty once the wait is over.
//
// Uniffle keeps no record of such jobs. But a job registers with its servers one after another, in milliseconds unless one
// of them hangs. It then waits until that server answers, or until its own timeout makes it ask a coordinator afresh.
func settle(d *v1alpha1.Drain, m member, o *observation, config *v1alpha1.ShuffleServerConfig) string {
	var silent []string
	for _, peer := range o.members {
		if peer.silent() {
			silent = append(silent, peer.Name)
		}
	}
	now := v1alpha1.Settling{Since: metav1.NewMicroTime(o.polledUntil), SilentServers: int32(len(silent))}
	if m.load != nil {
		now.TotalApps = m.load.TotalApps
	}
	s := d.Settling
	switch {
	case s == nil:
		s = &now
	case m.load != nil && now.TotalApps != s.TotalApps:
		// An app has arrived late, and so may others.
		s = &now
	case s.Done:
		return ""
	case now.SilentServers < s.SilentServers:
		// The jobs that were stuck on a server are on their way again.
		s = &now
	default:
		s.SilentServers = now.SilentServers
	}
	d.Settling = s

	wait := config.Settle()
	if len(silent) > 0 {
		wait += config.ClientTimeout()
	}
	s.Done = o.polledFrom.Sub(s.Since.Time) >= wait
	switch {
	case s.Done:
		s.SilentServers = 0
		return ""
	case len(silent) > 0:
		return fmt.Sprintf("waiting up to %s for jobs that may be stuck on %s, which does not answer, and would come here next", wait, silent[0])
	default:
		return "waiting for jobs that were assigned it just before its exclusion"
	}
}
