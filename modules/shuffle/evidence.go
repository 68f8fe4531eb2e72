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
//
// s is the state of the second step from the pass before, or nil. advance returns it for the next.
func advance(d *v1alpha1.Drain, s *settling, o *observation, config *v1alpha1.ShuffleServerConfig) *settling {
	m := o.member(d.UID)
	d.ServerIDs = sets.List(sets.New(d.ServerIDs...).Insert(m.ids(o.coordinators)...))
	if why := m.stopped(); why != "" {
		d.Step, d.Message, d.ExcludedAt = v1alpha1.StepReleased, "free to go: "+why, nil
		return nil
	}
	if why := unconfirmed(d, s != nil, m, o); why != "" {
		d.Step, d.Message, d.ExcludedAt = v1alpha1.StepExcluding, why, nil
		return nil
	}
	if d.ExcludedAt == nil {
		d.ExcludedAt = new(metav1.NewMicroTime(o.polledFrom))
	}
	if s == nil {
		s = &settling{}
	}
	unsettled := s.update(m, o, config)
	switch {
	case !m.idle():
		d.Step, d.Message = v1alpha1.StepEmptying, waitsFor(m)
	case unsettled != "":
		d.Step, d.Message = v1alpha1.StepEmptying, unsettled
	default:
		d.Step, d.Message = v1alpha1.StepReleased, "free to go: it is excluded and holds no app"
	}
	return s
}

// waitsFor describes a server that is not idle.
func waitsFor(m member) string {
	if m.load == nil {
		return fmt.Sprintf("its count of apps is unknown (%v); to give up its data, annotate the pod %s=true", m.pollErr, ForceAnnotation)
	}
	// The app is either new, or long gone: Uniffle 0.9 stops counting down if freeing a partition fails.
	if m.load.Apps == 0 {
		return fmt.Sprintf("waiting for the app that holds its partitions to end; if no job runs, annotate the pod %s=true", ForceAnnotation)
	}
	return fmt.Sprintf("waiting for %d app(s) to end", m.load.Apps)
}

// unconfirmed says why the server may still be assigned to a job, or is empty if it cannot.
func unconfirmed(d *v1alpha1.Drain, confirmedBefore bool, m member, o *observation) string {
	switch {
	// No coordinator is started during a teardown. Should one come back anyway, it is asked from then on.
	case o.teardown && len(o.coordinators) == 0:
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
			remedy := "if that lasts, delete the coordinator's pod"
			if c.DeletionTimestamp != nil {
				remedy = "it is terminating, so if its node is down for good, delete it with --force"
			}
			return fmt.Sprintf("coordinator %s does not answer (%v), and may still assign it; %s", c.Name, c.err, remedy)
		}
	}
	for _, c := range o.coordinators {
		nodes := c.nodesOf(m)
		assigns := slices.ContainsFunc(nodes, func(node uniffle.Node) bool { return !node.Excluded })
		// That a coordinator excludes the server does not do by itself. It may be going by an old file,
		// and be about to read one that lacks the server. Once it has read ours, every later file has it.
		stillConfirmed := confirmedBefore && len(nodes) > 0
		if assigns || (!stillConfirmed && !o.file.readBy(c)) {
			return fmt.Sprintf("waiting for coordinator %s to read the exclusion file", c.Name)
		}
	}
	return ""
}
