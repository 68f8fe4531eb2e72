package rollout

// syncState is what keelson remembers of spec.shuffleServer.sync.
type syncState int

const (
	// syncOff means that sync was last seen false. Setting it to true asks for an upgrade.
	syncOff syncState = iota
	// syncOn means that sync was last seen true.
	syncOn
	// syncInherited means that sync has not been true since the servers were adopted. Uniffle's operator resets it
	// after each upgrade, so a change to true may be only the user's old manifest being applied again.
	syncInherited
)

// trigger is what starts an upgrade.
type trigger int

const (
	noTrigger trigger = iota
	// specEdited means that the template or the upgrade strategy has changed, and sync is true.
	specEdited
	// syncSwitchedOn means that the user changed sync to true. That can restart servers that are up to date.
	syncSwitchedOn
)

// next takes the spec's value of sync, and whether the spec differs from what was applied.
func (s syncState) next(sync, edited bool) (syncState, trigger) {
	switch {
	case !sync && s == syncInherited:
		return syncInherited, noTrigger
	case !sync:
		return syncOff, noTrigger
	case s == syncOff:
		return syncOn, syncSwitchedOn
	case edited:
		return syncOn, specEdited
	default:
		return syncOn, noTrigger
	}
}

func (a *Applied) syncState() syncState {
	switch {
	case a.Reset:
		return syncInherited
	case a.Sync:
		return syncOn
	default:
		return syncOff
	}
}

func (a *Applied) setSyncState(s syncState) {
	a.Sync = s == syncOn
	a.Reset = s == syncInherited
}
