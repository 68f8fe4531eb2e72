package report

import (
	"encoding/json"
	"regexp"
)

// hugeExponent matches a JSON string such as "1e-999999999", which takes hours to parse as a quantity.
var hugeExponent = regexp.MustCompile(`"[ +-]*[0-9.]+[eE][+-]?[0-9]{4,} *"`)

// Unmarshal decodes a part of a report that the informer has left as JSON. Empty data leaves into unchanged.
func Unmarshal(data json.RawMessage, into any) error {
	if len(data) == 0 {
		return nil
	}
	// The new text fails at once where a quantity belongs. No other field that we read can hold such a number.
	return json.Unmarshal(hugeExponent.ReplaceAll(data, []byte(`"too large"`)), into)
}
