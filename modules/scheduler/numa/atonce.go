package numa

import fwk "k8s.io/kube-scheduler/framework"

// atOnceKey is apart from stateKey, because PreFilter starts that state afresh.
const atOnceKey fwk.StateKey = TopologyMatchName + "/at-once"

type atOnceMark struct{}

// Clone implements fwk.StateData.
func (mark atOnceMark) Clone() fwk.StateData { return mark }

func wantsBindAtOnce(cycle fwk.CycleState) bool {
	_, err := cycle.Read(atOnceKey)
	return err == nil
}

// AvoidHeldBind calls choose, which filters and scores the nodes for the cycle's pod. If the bind would be held on
// the best node, it chooses again among the nodes that can take the pod now. The last call's answer is the one to use.
//
// Filter does not simply ask every node, because that takes a replay of each, and few binds are ever held.
func (t *Tracker) AvoidHeldBind(cycle fwk.CycleState, choose func() (node string, err error)) error {
	node, err := choose()
	if err != nil {
		return err
	}
	if data := dataOf(cycle); data.demand == nil || !t.WouldHold(node, data.demandOn(node)) {
		return nil
	}
	cycle.Write(atOnceKey, atOnceMark{})
	_, err = choose()
	cycle.Delete(atOnceKey)
	if err == nil {
		return nil
	}
	// To wait is better than to preempt. The first answer cannot be reused, as the plugins have replaced their state.
	_, err = choose()
	return err
}
