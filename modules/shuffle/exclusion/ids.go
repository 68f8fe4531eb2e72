package exclusion

import (
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

// ServerIDs returns the lines that exclude a server. That is its ID as the coordinators know it or, if none of them
// knows the server, both forms that the ID can take.
func ServerIDs(s observed.Server, coordinators observed.Coordinators) []string {
	ids := sets.New[string]()
	for _, c := range coordinators {
		for _, entry := range c.EntriesFor(s) {
			if isOneEntry(entry.ID) {
				ids.Insert(entry.ID)
			}
		}
	}
	rpc := s.RPCAddress()
	if len(ids) == 0 && rpc.IsValid() {
		nettyPort, err := strconv.Atoi(s.Annotations[server.NettyPortAnnotation])
		if err != nil {
			nettyPort = server.DefaultNettyPort
		}
		withoutNetty := fmt.Sprintf("%s-%d", rpc.Addr(), rpc.Port())
		ids.Insert(withoutNetty, fmt.Sprintf("%s-%d", withoutNetty, nettyPort))
	}
	return sets.List(ids)
}

// isOneEntry reports whether a coordinator would read id, written as a line of the file, as exactly that entry.
func isOneEntry(id string) bool { return entriesOf(id).Has(id) }
