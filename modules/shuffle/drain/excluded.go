package drain

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/shuffle/exclusion"
)

// ExcludedIDs returns the server IDs that belong in the exclusion file.
func ExcludedIDs(drains List, st *State) sets.Set[string] {
	ids := sets.New[string]()
	for _, d := range drains.Admitted() {
		ids.Insert(d.ServerIDs...)
	}

	// These IDs are in the file, but no admitted drain has them any more.
	leftOver := st.Exclusions.DrainingIDs.Difference(ids)
	if len(leftOver) == 0 {
		return ids
	}
	// A Ready server with such an ID takes work again. Its drain was cancelled, or it replaced the drained server.
	for _, s := range st.Servers {
		if s.Ready() {
			leftOver.Delete(exclusion.ServerIDs(s, st.Coordinators)...)
		}
	}
	// A coordinator offers a dead server to jobs until its heartbeat times out, so the ID stays for that long.
	for _, c := range st.Coordinators {
		if c.PollErr != nil {
			return ids.Union(leftOver)
		}
		for _, entries := range c.View.Nodes {
			for _, entry := range entries {
				if leftOver.Has(entry.ID) {
					ids.Insert(entry.ID)
				}
			}
		}
	}
	return ids
}
