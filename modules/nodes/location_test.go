package nodes

import (
	"slices"
	"testing"
)

func TestAnIDBecomesAURL(t *testing.T) {
	for _, tc := range []struct{ address, id, want string }{
		{address: "192.0.2.1", id: "n", want: "https://192.0.2.1:10250"},
		{address: "192.0.2.1", id: "http:n:10250", want: "https://192.0.2.1:10250"},
		{address: "192.0.2.1", id: "http:n:80", want: "http://192.0.2.1:80"},
		{address: "2001:db8::1", id: "n", want: "https://[2001:db8::1]:10250"},
	} {
		location, _, err := ResourceLocation(t.Context(), nodeAt(tc.address, 0), Connection{}, tc.id)
		if err != nil || location.String() != tc.want {
			t.Errorf("%+v: got %v, %v", tc, location, err)
		}
	}
}

func TestABadIDIsRefused(t *testing.T) {
	for _, id := range []string{"n:0", "n:65536", "n:web", "a:b:c:d", "absent"} {
		location, _, err := ResourceLocation(t.Context(), nodeAt("192.0.2.1", 0), Connection{}, id)
		if err == nil {
			t.Errorf("%q leads to %s", id, location)
		}
	}
}

// ResourceLocation only builds a URL, so nothing is dialled here.
func TestAnAddressThatIsNotGlobalUnicastIsRefused(t *testing.T) {
	for _, address := range []string{"127.0.0.1", "::ffff:127.0.0.1", "169.254.0.1", "0.0.0.0"} {
		location, _, err := ResourceLocation(t.Context(), nodeAt(address, 0), Connection{}, "n")
		if err == nil {
			t.Errorf("%s leads to %s", address, location)
		}
	}
}

func FuzzAnIDLeadsOnlyToItsNodesOwnAddress(f *testing.F) {
	for _, id := range []string{"n", "n:80", "https:n:10250", "http:n:"} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		location, _, err := ResourceLocation(t.Context(), nodeAt("192.0.2.1", 0), Connection{}, id)
		if err != nil {
			return
		}
		knownScheme := slices.Contains([]string{"", "http", "https"}, location.Scheme)
		if location.Hostname() != "192.0.2.1" || location.Port() == "" || location.Path != "" || !knownScheme {
			t.Errorf("%q leads to %s", id, location)
		}
	})
}
