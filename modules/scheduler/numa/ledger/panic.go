package ledger

import (
	"fmt"
	"runtime/debug"
)

// ExitOnPanic is deferred by code that changes the ledger. A change that stops halfway could have pods
// bound to zones that are full, and a new process rebuilds the ledger from the API, so it ends the process.
//
// It raises the panic again on a new goroutine, where no caller's recover can catch it.
// It then blocks, so that the caller's locks keep everyone else away from the half-changed state.
func ExitOnPanic() {
	cause := recover()
	if cause == nil {
		return
	}
	message := fmt.Sprintf("the NUMA ledger may be wrong after a panic: %v\n\n%s", cause, debug.Stack())
	go func() { panic(message) }()
	select {}
}
