package health

import "time"

// State is where an agent stands on a node.
//
//	Starting ──works──▶ Healthy ◀──has worked for recoverAfter──┐
//	   │                   │ fails                              │
//	   │                   ▼                                    │
//	   └─grace ends──▶ Unhealthy ──────────works─────────▶ Recovering
//	                       ▲                                    │
//	                       └────────────────fails───────────────┘
type State string

const (
	// Starting means that the node is within startupGrace, and that the agent has never worked on it.
	Starting State = "Starting"
	// Healthy means that the agent works.
	Healthy State = "Healthy"
	// Unhealthy means that the agent does not work. Only this state leads to a new taint or an eviction.
	Unhealthy State = "Unhealthy"
	// Recovering means that the agent works again, but not yet for recoverAfter. A pod in a
	// crash loop is briefly Ready, so the timers keep running and the taint stays.
	Recovering State = "Recovering"
)

// history is what is known of an agent's past on a node.
type history struct {
	// record is nil if the node has none for the agent.
	record *Record
	// upSince is when an agent that has a DownSince stopped being down. Unlike ReadySince, it ignores the probe.
	upSince time.Time
}

// transition is the result of advance.
type transition struct {
	history
	state State
	// deadline is when the result would change with no change in the cluster. It may be zero or past.
	deadline time.Time
}

// advance moves one agent on one node to its next state.
func advance(past history, status AgentStatus, nodeCreated, now time.Time) transition {
	graceEnds := nodeCreated.Add(status.Agent.StartupGrace.Duration)
	inGrace := now.Before(graceEnds)
	var record Record
	if past.record != nil {
		record = *past.record
	}

	if !status.works() {
		if past.record == nil && inGrace {
			return transition{state: Starting, deadline: graceEnds}
		}
		record.UnhealthySince = orNow(record.UnhealthySince, now)
		record.ReadySince = time.Time{}
		return trackDowntime(Unhealthy, record, past.upSince, status, now)
	}

	if record.unhealthy() {
		record.ReadySince = orNow(record.ReadySince, now)
		recoversAt := record.ReadySince.Add(status.Agent.RecoverAfter.Duration)
		if now.Before(recoversAt) {
			next := trackDowntime(Recovering, record, past.upSince, status, now)
			next.deadline = earliest(next.deadline, recoversAt)
			return next
		}
	}

	// The empty record says that the agent has worked. After the grace, nothing needs to know that.
	if inGrace {
		return transition{state: Healthy, history: history{record: &Record{}}, deadline: graceEnds}
	}
	return transition{state: Healthy}
}

// trackDowntime starts the eviction timer when the agent goes down, and clears it once the agent has
// been up for recoverAfter. It clears it even while the probe fails. Otherwise a short restart of
// the agent, hours later, would find evictAfter long past.
func trackDowntime(state State, record Record, upSince time.Time, status AgentStatus, now time.Time) transition {
	next := transition{state: state, history: history{record: &record}}
	if status.Down() {
		record.DownSince = orNow(record.DownSince, now)
		return next
	}
	if record.DownSince.IsZero() {
		return next
	}
	upSince = orNow(upSince, now)
	clearsAt := upSince.Add(status.Agent.RecoverAfter.Duration)
	if now.Before(clearsAt) {
		next.upSince = upSince
		next.deadline = clearsAt
	} else {
		record.DownSince = time.Time{}
		record.forgetRepair()
	}
	return next
}

// orNow keeps a timer that is running, and starts one that is not.
func orNow(since, now time.Time) time.Time {
	if since.IsZero() {
		return now
	}
	return since
}

// earliest takes the zero time to mean never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
