package exclusion

import (
	"testing"

	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

func TestExclusionLinesAreServerIDs(t *testing.T) {
	s := shuffletest.Server(0, "a")
	s.Annotations[server.NettyPortAnnotation] = "17005"
	guessed := []string{"192.0.2.1-19997", "192.0.2.1-19997-17005"}
	for id, want := range map[string][]string{
		"192.0.2.1-19998-17001": {"192.0.2.1-19998-17001"},
		"two\nlines":            guessed,
		"# a comment":           guessed,
		"":                      guessed,
	} {
		entry := uniffle.Node{ID: id, IP: "192.0.2.1", GRPCPort: 19998, JettyPort: 19996}
		view := uniffle.View{Nodes: map[string][]uniffle.Node{entry.IP: {entry}}}
		shuffletest.Expect(t, "the lines for "+id, ServerIDs(s, observed.Coordinators{{View: view}}), want)
	}
	shuffletest.Expect(t, "the lines if no coordinator answers", ServerIDs(s, nil), guessed)
}
