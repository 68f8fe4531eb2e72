package ledger

import (
	"encoding/binary"
	"sync"
	"unique"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// nodeKey is equal for nodes that give every pod the same verdict.
type nodeKey struct {
	machine *kubelet.Machine
	exact   bool
	outlook unique.Handle[string]
}

func newNodeKey(r *Report, o *outlook) nodeKey {
	key := binary.AppendUvarint(nil, uint64(len(o.usages)))
	for _, used := range o.usages {
		key = used.AppendKey(key)
	}
	for _, regrant := range o.regrants {
		key = regrant.AppendKey(key)
	}
	return nodeKey{machine: r.Machine, exact: r.exact(), outlook: unique.Make(string(key))}
}

// VerdictCache lets nodes in the same state share their verdict on one pod. A nil cache keeps nothing.
type VerdictCache struct {
	mu       sync.Mutex
	verdicts map[nodeKey]*Verdict
}

// NewVerdictCache returns the cache for one pod's scheduling cycle.
func (l *Ledger) NewVerdictCache() *VerdictCache {
	// This advances l.latest, which Fit then takes as the time.
	l.now()
	return &VerdictCache{verdicts: map[nodeKey]*Verdict{}}
}

func (c *VerdictCache) get(key nodeKey) *Verdict {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.verdicts[key]
}

func (c *VerdictCache) put(key nodeKey, v *Verdict) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.verdicts[key] = v
}
