package ledger

import "time"

const (
	firstBackoff = 10 * time.Second
	maxBackoff   = 5 * time.Minute
)

// rejectionBackoff keeps aligned pods off a node whose kubelet has rejected one of ours.
type rejectionBackoff struct {
	rejectedAt timestamp
	// length is 0 until the first rejection.
	length time.Duration
}

// rejected doubles the back-off, or starts over if the last rejection was long ago.
func (b *rejectionBackoff) rejected(now timestamp) {
	if now.since(b.rejectedAt) > 2*maxBackoff {
		b.length = 0
	}
	b.rejectedAt = now
	b.length = min(max(2*b.length, firstBackoff), maxBackoff)
}

// active reports whether the back-off still runs, given when the report in use was received.
func (b *rejectionBackoff) active(now, reportReceivedAt timestamp) bool {
	if b.length == 0 {
		return false
	}
	if reportReceivedAt > b.rejectedAt {
		return now < b.rejectedAt.add(b.length)
	}
	// With no newer report, whatever misled us is still in force.
	return now < b.rejectedAt.add(maxBackoff)
}

func (n *node) backingOff(now timestamp) bool {
	var receivedAt timestamp
	if len(n.interpretations) > 0 {
		receivedAt = n.interpretations[0].receivedAt
	}
	return n.backoff.active(now, receivedAt)
}
