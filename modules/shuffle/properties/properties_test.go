package properties

import (
	"maps"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

func TestMergeChangesOnlyManagedKeys(t *testing.T) {
	for name, tc := range map[string]struct{ file, want string }{
		"an empty file":               {"", "port 1\n"},
		"order, comments, separators": {"# b\nb=1\n! port 9\nport = 9\na\t:\ttwo words \n\nc", "# b\nb=1\n! port 9\nport 1\na\t:\ttwo words \n\nc\n"},
		"an indented or repeated key": {"  port:9\nx y\nport 8\n", "port 1\nx y\n"},
		"a continued value":           {"port 9\\\n  9\nlist a,\\\n  port b\n", "port 1\nlist a,\\\n  port b\n"},
		"a comment does not continue": {"# a \\\nport 9\n", "# a \\\nport 1\n"},
		"an escaped backslash":        {"dir c:\\\\\nport 9\n", "dir c:\\\\\nport 1\n"},
		"a dangling backslash":        {"x y\\", "x y\\\n\nport 1\n"},
		"a longer key":                {"port.range 9\n", "port.range 9\nport 1\n"},
		"placeholders stay text":      {"path hdfs://${path}\n", "path hdfs://${path}\nport 1\n"},
		"another case":                {"PORT 9\nPort 8\n", "port 1\n"},
		"an empty key":                {"=====\n : x\n\\\n =y\n", "=====\n : x\n\\\n =y\nport 1\n"},
		"saved on Windows":            {"\ufeffport 9\r\nx a\\\r\n b\r\n", "port 1\nx a\\\n b\n"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Merge(tc.file, map[Key]string{"port": "1"})
			if diff := cmp.Diff(tc.want, got); err != nil || diff != "" {
				t.Errorf("%v (-want +got):\n%s", err, diff)
			}
			if again, _ := Merge(got, map[Key]string{"port": "1"}); again != got {
				t.Errorf("a second merge gives %q", again)
			}
		})
	}
}

func TestAManagedValueStaysText(t *testing.T) {
	for _, value := range []string{"/a b", "/a\nother 1", `/a\`, "=x", " x", "/dätä"} {
		merged, err := Merge("z 1\n", map[Key]string{"a": value, "b": "2"})
		got, _ := Parse(merged)
		if diff := cmp.Diff(map[Key]string{"a": value, "b": "2", "z": "1"}, got); err != nil || diff != "" {
			t.Errorf("%v (-want +got):\n%s", err, diff)
		}
	}
}

func FuzzMergeSetsItsKeyAndKeepsEveryOther(f *testing.F) {
	f.Add("\ufeffa=1\r\n# b \\\nmanaged: old\\\n  more\nc\\", "=x\\y")
	f.Fuzz(func(t *testing.T, text, value string) {
		want, err := Parse(text)
		if err != nil || !utf8.ValidString(text+" "+value) {
			t.Skip()
		}
		maps.DeleteFunc(want, func(key Key, _ string) bool { return strings.EqualFold(string(key), "managed") })
		want["managed"] = value
		merged, err := Merge(text, map[Key]string{"managed": value})
		got, parseErr := Parse(merged)
		if err != nil || parseErr != nil || !maps.Equal(got, want) {
			t.Errorf("%q becomes %q, which reads as %q (%v, %v), want %q", text, merged, got, err, parseErr, want)
		}
	})
}
