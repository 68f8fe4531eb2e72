package ledger

import (
	"fmt"
	"sync"
	"unique"

	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

// maxMachines bounds the kinds of machine that are kept for sharing.
const maxMachines = 1024

// situation is equal for nodes that would judge every pod alike.
type situation struct {
	machine *kubelet.Machine
	views   unique.Handle[string]
}

// Memo lets the nodes of one situation share their verdict on one shape of pod.
type Memo struct {
	mu       sync.Mutex
	verdicts map[situation]*Verdict
}

// NewMemo begins one pod's cycle.
func (l *Ledger) NewMemo() *Memo {
	l.now()
	return &Memo{verdicts: map[situation]*Verdict{}}
}

// verdict calls judge unless the answer is known. m may be nil.
func (m *Memo) verdict(s situation, judge func() *Verdict) *Verdict {
	if m == nil {
		return judge()
	}
	m.mu.Lock()
	v := m.verdicts[s]
	m.mu.Unlock()
	if v != nil {
		return v
	}
	v = judge()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.verdicts[s] = v
	return v
}

func situationOf(m *kubelet.Machine, views []kubelet.Usage) situation {
	var key []byte
	for _, view := range views {
		key = view.AppendKey(key)
	}
	return situation{m, unique.Make(string(key))}
}

// machines gives equal machines one address.
type machines struct {
	mu    sync.Mutex
	known map[string]*kubelet.Machine
}

func (all *machines) share(m *kubelet.Machine) *kubelet.Machine {
	key := fmt.Sprint(*m)
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.known == nil || len(all.known) > maxMachines {
		all.known = map[string]*kubelet.Machine{}
	}
	if all.known[key] == nil {
		all.known[key] = m
	}
	return all.known[key]
}
