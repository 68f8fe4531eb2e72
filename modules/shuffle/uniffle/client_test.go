package uniffle

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
)

// reply is a transport that answers by itself, so any address can be tried.
type reply struct {
	status int
	body   string
	url    string
	closed bool
}

func (r *reply) RoundTrip(req *http.Request) (*http.Response, error) {
	r.url = req.URL.String()
	return &http.Response{StatusCode: r.status, Body: struct {
		io.Reader
		io.Closer
	}{strings.NewReader(r.body), r}}, nil
}

func (r *reply) Close() error { r.closed = true; return nil }

func answering(r *reply) *Client {
	c := NewClient()
	c.http.Transport = r
	return c
}

func TestOnlyAClearNumberCountsAsALoad(t *testing.T) {
	const unknown = -1
	metrics := func(values ...string) string {
		text := `{"metrics":[{"name":"other","value":"-Infinity"},{"name":"odd","value":{"a":[null]}},` +
			`{"name":"app_num_with_node","value":0.0},{"name":"total_app_num","value":0.0}`
		for _, value := range values {
			text += `,{"name":"partition_num_with_node","value":` + value + `}`
		}
		return text + "]}"
	}
	for name, tc := range map[string]struct {
		reply
		want int
	}{
		"none":           {reply{status: 200, body: metrics("0.0")}, 0},
		"several series": {reply{status: 200, body: metrics("0.0", "2.0")}, 2},
		"NaN":            {reply{status: 200, body: metrics(`"NaN"`)}, unknown},
		"null":           {reply{status: 200, body: metrics("null")}, unknown},
		"negative":       {reply{status: 200, body: metrics("-1")}, unknown},
		"absent":         {reply{status: 200, body: metrics()}, unknown},
		"not JSON":       {reply{status: 200, body: "<html>"}, unknown},
		"a failure":      {reply{status: 500, body: metrics("0.0")}, unknown},
	} {
		t.Run(name, func(t *testing.T) {
			load, err := answering(&tc.reply).Load(t.Context(), netip.MustParseAddrPort("[::1]:19996"))
			got := int(load.Partitions)
			if err != nil {
				got = unknown
			}
			if got != tc.want || !tc.closed || !strings.HasPrefix(tc.url, "http://[::1]:19996/metrics/server") {
				t.Errorf("got %d (%v) from %s, want %d; body closed: %t", got, err, tc.url, tc.want, tc.closed)
			}
		})
	}
}

func TestAServerThatCannotBeAskedIsUnknown(t *testing.T) {
	closed := httptest.NewServer(http.NotFoundHandler())
	address := closed.Listener.Addr().(*net.TCPAddr).AddrPort()
	closed.Close()
	for _, address := range []netip.AddrPort{address, netip.AddrPortFrom(address.Addr(), 0), {}} {
		if load, err := NewClient().Load(t.Context(), address); err == nil {
			t.Errorf("%v holds %+v", address, load)
		}
	}
}

func TestACoordinatorsFailureIsNotAnEmptyList(t *testing.T) {
	for body, want := range map[string]int{
		`{"code":0,"data":[{"id":"a","ip":"::1","grpcPort":1,"usedMemory":"x"}]}`: 1, `{"code":-1,"data":null,"errMsg":"no"}`: -1, `{}`: -1,
	} {
		nodes, err := answering(&reply{status: 200, body: body}).nodes(t.Context(), netip.MustParseAddrPort("127.0.0.1:1"))
		if (err != nil) != (want < 0) || err == nil && len(nodes) != want {
			t.Errorf("%s gives %v, %v", body, nodes, err)
		}
	}
}

func FuzzNoReplyMakesAServerLookEmptyUnlessItSaysSo(f *testing.F) {
	f.Add(`{"metrics":[{"name":"app_num_with_node","value":0},{"name":"total_app_num","value":0},{"name":"partition_num_with_node","value":0}]}`)
	f.Add(`{"code":0,"data":[{"id":"a","ip":"192.0.2.1","grpcPort":1}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		c, address := answering(&reply{status: 200, body: body}), netip.MustParseAddrPort("127.0.0.1:1")
		// An escape can spell any name.
		says := func(word string) bool {
			return strings.Contains(strings.ToLower(body), word) || strings.Contains(body, `\u`)
		}
		if load, err := c.Load(t.Context(), address); err == nil && (load.Partitions < 0 || !says(partitionsMetric) || !says("value")) {
			t.Errorf("%q counts as %+v", body, load)
		}
		if _, err := c.View(t.Context(), address); err == nil && !says("code") {
			t.Errorf("%q counts as a success", body)
		}
	})
}
