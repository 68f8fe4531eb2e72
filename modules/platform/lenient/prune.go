package lenient

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// hugeExponent matches text such as "1e-999999999", which takes hours to parse as a quantity. That parser first trims any Unicode space.
var hugeExponent = regexp.MustCompile(`"[\p{Z}\x{85}+-]*[0-9.]*[eE][+-]?[0-9]{4,}[\p{Z}\x{85}]*"`)

// MaskHugeExponents replaces each JSON string that would take too long to parse as a quantity with one that is no quantity.
// Such text is harmless in a string field, where it may be a commit's hash. So if the masked data can be decoded, the data is safe to decode.
func MaskHugeExponents(data []byte) (masked []byte, found bool) {
	if !hasNumberWithExponent(data) || !hugeExponent.Match(data) {
		return data, false
	}
	return hugeExponent.ReplaceAll(data, []byte(`"too large"`)), true
}

// hasNumberWithExponent is true of all that hugeExponent matches, and takes a tenth of the time.
func hasNumberWithExponent(data []byte) bool {
	for text := range bytes.SplitSeq(data, []byte(`"`)) {
		exponent := bytes.TrimLeftFunc(text, func(r rune) bool { return r > unicode.MaxASCII || (r >= ' ' && r <= '9') })
		if len(exponent) > 4 && (exponent[0] == 'e' || exponent[0] == 'E') && !unicode.IsLetter(rune(exponent[1])) {
			return true
		}
	}
	return false
}

// decodeWhole replaces into with data, or fails.
func decodeWhole(data []byte, into runtime.Object) error {
	target := reflect.ValueOf(into).Elem()
	if masked, found := MaskHugeExponents(data); found {
		target.SetZero()
		if err := utiljson.Unmarshal(masked, into); err != nil {
			return err
		}
	}
	target.SetZero()
	return utiljson.Unmarshal(data, into)
}

// pruner finds bad fields, which the decoder does not name, by decoding the parts of a document one at a time.
type pruner struct {
	goType  reflect.Type
	removed field.ErrorList
}

// embedFunc returns a document that holds nothing but the value, at its own path.
type embedFunc func(value []byte) []byte

// prune returns the value without its bad parts, or nil if it is bad as a whole.
func (p *pruner) prune(path *field.Path, value []byte, embed embedFunc) []byte {
	cause := p.try(embed(value))
	if cause == nil {
		return value
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(value, &fields) == nil && p.try(embed([]byte("{}"))) == nil {
		return p.pruneObject(path, fields, embed)
	}
	var items []json.RawMessage
	if json.Unmarshal(value, &items) == nil && p.try(embed([]byte("[]"))) == nil {
		return p.pruneArray(path, items, embed)
	}
	p.removed = append(p.removed, invalid(path, value, cause))
	return nil
}

func (p *pruner) pruneObject(path *field.Path, fields map[string]json.RawMessage, embed embedFunc) []byte {
	var members [][]byte
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		quoted, _ := json.Marshal(key) // a string always encodes
		kept := p.prune(path.Child(key), fields[key], func(value []byte) []byte {
			return embed(fmt.Appendf(nil, "{%s:%s}", quoted, value))
		})
		if kept != nil {
			members = append(members, fmt.Appendf(nil, "%s:%s", quoted, kept))
		}
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(",")))
}

func (p *pruner) pruneArray(path *field.Path, items []json.RawMessage, embed embedFunc) []byte {
	var elements [][]byte
	for i, item := range items {
		kept := p.prune(path.Index(i), item, func(value []byte) []byte {
			return embed(fmt.Appendf(nil, "[%s]", value))
		})
		// The other items keep their places, as a JSON patch goes by index.
		if kept == nil {
			kept = []byte("null")
		}
		elements = append(elements, kept)
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(elements, []byte(",")))
}

func (p *pruner) try(document []byte) error {
	return decodeWhole(document, reflect.New(p.goType).Interface().(runtime.Object))
}

// invalid words the decoder's error for whoever wrote the value.
func invalid(path *field.Path, value []byte, cause error) *field.Error {
	var text string
	if json.Unmarshal(value, &text) != nil {
		text = string(value)
	}
	text = fmt.Sprintf("%.64s", text)
	if errors.Is(cause, resource.ErrFormatWrong) || errors.Is(cause, resource.ErrNumeric) || errors.Is(cause, resource.ErrSuffix) {
		return field.Invalid(path, text, "must be a quantity such as 4Gi, 4G or 500m")
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](cause); ok {
		return field.Invalid(path, text, "must fit the type "+mismatch.Type.String())
	}
	return field.Invalid(path, text, fmt.Sprintf("%.200s", cause.Error()))
}
