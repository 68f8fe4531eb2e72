package ledger

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

const (
	firstPause = tick(10 * time.Second)
	maxPause   = tick(5 * time.Minute)
	// calmTime is how long after one pod leaves a node that others are expected to.
	calmTime = tick(15 * time.Second)
	// maxOrders bounds the replay that lets a bind go at once, and so the
	// uncertainty that our own binds add.
	maxOrders = maxEffort / 8
	// maxHeld bounds the binds that wait on one node.
	maxHeld = 16
	// maxRefusals bounds the verdicts that are kept for one node.
	maxRefusals = 256
)

type node struct {
	mu      sync.Mutex
	entries map[types.UID]*entry
	// held lists the reserved pods whose binds wait their turn.
	held []*entry
	// lastChange is when a pod with a demand last came, started or went.
	lastChange, settledAt tick
	// restlessUntil is calmTime after the last departure.
	restlessUntil tick

	report      *Report // nil while the node has no usable one
	blocked     string  // why aligned pods wait, if report is nil; empty if they need not
	received    tick
	firstReport *Report
	readings    []reading
	// unread says that news of a pod may change how the report reads.
	unread, stale bool

	// checking counts the pods whose end may turn out to be a rejection, or whose failed bind a success.
	checking        int
	rejected, pause tick

	// served is the outlook under which the first held bind last had to wait.
	cached, served *outlook
	shapes         map[string][]kubelet.Placement
	refused        map[string]*kubelet.Demand
}

func (n *node) changed() { n.cached, n.stale = nil, true }

func (n *node) refresh(now tick) {
	if n.stale && n.unread && n.report != nil {
		n.read(now)
	}
	n.stale = false
}

// paused reports whether the node still backs off after a rejection. A newer
// report ends that early; without one, whatever misled us is still in force.
func (n *node) paused(now tick) bool {
	if n.pause == 0 {
		return false
	}
	if len(n.readings) > 0 && n.readings[0].received > n.rejected {
		return now < n.rejected+n.pause
	}
	return now < n.rejected+maxPause
}
