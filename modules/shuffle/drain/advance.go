package drain

import (
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/exclusion"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

// Advance sets the step of each admitted drain from Uniffle's latest answers, so a drain can also move back.
// A server is Released when
//
//  1. no coordinator can assign it any more (until then it is Excluding),
//  2. the jobs that were assigned it earlier have had time to register with it, and
//  3. it then says that it holds nothing (until both hold it is Emptying).
//
// Advance edits drains in place. It takes the waits for late jobs from the previous pass, and returns those for the
// next. Without them, as after a change of leader, each wait starts again.
func Advance(drains List, st *State, config *v1alpha1.ShuffleServerConfig, previous LateJobWaits) LateJobWaits {
	next := LateJobWaits{}
	peers := newPeers(st)
	for i := range drains {
		d := &drains[i]
		if d.Step == v1alpha1.StepQueued {
			continue
		}
		wait := advanceOne(d, st, peers, config, previous[d.UID])
		if wait != nil {
			next[d.UID] = wait
		}
	}
	return next
}

// advanceOne takes and returns a wait that is nil unless the server's exclusion is confirmed.
func advanceOne(d *v1alpha1.Drain, st *State, peers peers, config *v1alpha1.ShuffleServerConfig, wait *lateJobWait) *lateJobWait {
	s := peers.byUID[d.UID]
	ids := sets.New(d.ServerIDs...).Insert(exclusion.ServerIDs(s, st.Coordinators)...)
	d.ServerIDs = sets.List(ids)

	if s.NothingToProtect() {
		setStep(d, v1alpha1.StepReleased, "free to go: "+string(s.DataState()))
		d.ExcludedAt = nil
		return nil
	}

	confirmedBefore := wait != nil
	confirmed, waitingFor := exclusionConfirmed(d, s, st, confirmedBefore)
	if !confirmed {
		setStep(d, v1alpha1.StepExcluding, waitingFor)
		d.ExcludedAt = nil
		return nil
	}
	if d.ExcludedAt == nil {
		d.ExcludedAt = new(metav1.NewMicroTime(st.PollStart))
	}

	if wait == nil {
		wait = &lateJobWait{}
	}
	wait.update(s, st, peers.hanging, config)
	switch {
	case !s.Idle():
		setStep(d, v1alpha1.StepEmptying, DescribeLoad(s))
	case !wait.over:
		setStep(d, v1alpha1.StepEmptying, wait.describe(s, peers, config))
	default:
		setStep(d, v1alpha1.StepReleased, "free to go: it is excluded and holds no app")
	}
	return wait
}

func setStep(d *v1alpha1.Drain, step v1alpha1.DrainStep, message string) {
	d.Step = step
	d.Message = message
}

// DescribeLoad says what a server that is not idle is waiting for.
func DescribeLoad(s observed.Server) string {
	const force = "annotate the pod " + server.ForceAnnotation + "=true"
	if s.Load == nil {
		return fmt.Sprintf("its count of apps is unknown (%v); to give up its data, %s", s.PollErr, force)
	}
	// The app is either new or long gone. Uniffle 0.9 stops counting down if freeing a partition fails.
	if s.Load.Apps == 0 {
		return "waiting for the app that holds its partitions to end; if no job runs, " + force
	}
	return fmt.Sprintf("waiting for %d app(s) to end", s.Load.Apps)
}

// exclusionConfirmed reports whether no coordinator can assign the server to a job. If one can, it also says why.
func exclusionConfirmed(d *v1alpha1.Drain, s observed.Server, st *State, confirmedBefore bool) (ok bool, waitingFor string) {
	switch {
	case st.Teardown && len(st.Coordinators) == 0:
		// No coordinator is started during a teardown. If one comes back anyway, it is asked from then on.
		return true, ""
	case len(d.ServerIDs) == 0 || !st.Exclusions.DrainingIDs.HasAll(d.ServerIDs...):
		return false, "writing it into the exclusion file"
	case len(st.Coordinators) == 0:
		return false, "no coordinator is running"
	}
	for _, c := range st.Coordinators {
		if c.PollErr != nil {
			return false, describeFailedPoll(c)
		}
	}
	for _, c := range st.Coordinators {
		entries := c.EntriesFor(s)
		assignsIt := slices.ContainsFunc(entries, func(entry uniffle.Node) bool { return !entry.Excluded })
		// The coordinator must have read the latest file, because an older file that is on its way could lack this server.
		// Once that is confirmed, every later file has the server, so it is enough that the coordinator still lists it.
		cannotLoseExclusion := st.Exclusions.ReadBy(c) || (confirmedBefore && len(entries) > 0)
		if assignsIt || !cannotLoseExclusion {
			return false, fmt.Sprintf("waiting for coordinator %s to read the exclusion file", c.Name)
		}
	}
	return true, ""
}

func describeFailedPoll(c observed.Coordinator) string {
	if errors.Is(c.PollErr, uniffle.ErrTooOld) {
		return fmt.Sprintf("coordinator %s cannot confirm its exclusion: %v", c.Name, c.PollErr)
	}
	remedy := "if that lasts, delete the coordinator's pod"
	if c.DeletionTimestamp != nil {
		remedy = "it is terminating, so if its node is down for good, delete it with --force"
	}
	return fmt.Sprintf("coordinator %s does not answer (%v), and may still assign it; %s", c.Name, c.PollErr, remedy)
}
