package report

import (
	"encoding/json"

	"github.com/keelson-io/keelson/modules/platform/lenient"
)

// Unmarshal decodes a part of a report that the informer has left as JSON. Empty data leaves into unchanged.
func Unmarshal(data json.RawMessage, into any) error {
	if len(data) == 0 {
		return nil
	}
	// A quantity such as "1e-999999999" takes hours to parse. No other field that we read can hold such a number.
	masked, _ := lenient.MaskHugeExponents(data)
	return json.Unmarshal(masked, into)
}
