package platform

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// Undecodable refuses a request whose object failed to decode. The usual cause is a
// quantity such as 4GB, for which the decoder names neither the field nor the value.
func Undecodable(req admission.Request, err error) admission.Response {
	if errs := badQuantities(nil, req.Object.Raw, false); len(errs) > 0 {
		return Invalid(req, errs)
	}
	return admission.Errored(http.StatusBadRequest, err)
}

func badQuantities(path *field.Path, value json.RawMessage, isQuantity bool) (errs field.ErrorList) {
	var text string
	var items []json.RawMessage
	var fields map[string]json.RawMessage
	switch {
	case json.Unmarshal(value, &fields) == nil:
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			// The keys of labels and annotations are the user's.
			if key != "metadata" {
				holdsQuantities := slices.Contains([]string{"limits", "requests", "overhead", "sizeLimit", "divisor"}, key)
				errs = append(errs, badQuantities(path.Child(key), fields[key], isQuantity || holdsQuantities)...)
			}
		}
	case json.Unmarshal(value, &items) == nil:
		for i, item := range items {
			errs = append(errs, badQuantities(path.Index(i), item, false)...)
		}
	case isQuantity && json.Unmarshal(value, &text) == nil:
		if _, err := resource.ParseQuantity(text); err != nil {
			errs = append(errs, field.Invalid(path, text, "must be a quantity such as 4Gi, 4G or 500m"))
		}
	}
	return errs
}
