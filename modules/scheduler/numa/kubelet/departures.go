package kubelet

// AdmitsWhoeverLeaves reports whether a pod that is admitted on a machine of which used is taken would still be, if some of
// the machine's pods left first. holdings has each such pod's part of used. If there are too many cases, the answer is no.
func (m *Machine) AdmitsWhoeverLeaves(used Usage, holdings []Usage, d *Demand) bool {
	effortLeft := effortLimit
	var admits func(used Usage, undecided []Usage, anyLeft bool) bool
	admits = func(used Usage, undecided []Usage, anyLeft bool) bool {
		if len(undecided) == 0 && !anyLeft {
			return true
		}
		// One question about intervals usually settles all of the cases.
		anyCase := used
		for _, held := range undecided {
			anyCase = anyCase.Minus(held.OrNothing())
		}
		prediction := m.Check(anyCase, d)
		effortLeft -= prediction.Effort + 10*len(undecided)
		if prediction.Refusal == nil {
			return true
		}
		if len(undecided) == 0 || effortLeft < 0 {
			return false
		}
		return admits(used.Minus(undecided[0]), undecided[1:], true) && admits(used, undecided[1:], anyLeft)
	}
	return admits(used, holdings, false)
}
