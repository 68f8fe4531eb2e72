package ledger

import "time"

const (
	firstBackoff = 10 * time.Second
	maxBackoff   = 5 * time.Minute
)

// rejectionBackoff keeps pods of one shape off a node whose kubelet has rejected such a pod of ours.
type rejectionBackoff struct {
	rejectedAt timestamp
	// length is 0 until the first rejection.
	length time.Duration
}

// rejected doubles the back-off, or starts over if the last rejection was long ago.
func (b *rejectionBackoff) rejected(now timestamp) {
	if b.forgotten(now) {
		b.length = 0
	}
	b.rejectedAt = now
	b.length = min(max(2*b.length, firstBackoff), maxBackoff)
}

func (b *rejectionBackoff) forgotten(now timestamp) bool {
	return now.since(b.rejectedAt) > 2*maxBackoff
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

// pauseSuspects starts the back-off of the shapes that the kubelet may have rejected.
func (n *node) pauseSuspects(now timestamp) {
	for shape := range n.suspects {
		backoff := n.backoffs[shape]
		backoff.rejected(now)
		n.backoffs[shape] = backoff
	}
	// Replicas that were rejected together count as one rejection.
	clear(n.suspects)
}

func (n *node) backingOff(shape string, now timestamp) bool {
	backoff := n.backoffs[shape]
	var receivedAt timestamp
	if len(n.interpretations) > 0 {
		receivedAt = n.interpretations[0].receivedAt
	}
	return backoff.active(now, receivedAt)
}
