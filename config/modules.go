package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/config/overlay"
)

// Section is one module's part of the file: the key "enabled", and the keys of its settings.
type Section struct {
	Name    string
	Enabled bool
	// Webhooks says that the module serves admission webhooks while it is enabled.
	Webhooks bool

	// settings points to a struct of the module's own type.
	settings reflect.Value
	validate func(*field.Path) field.ErrorList
}

// NewSection returns an enabled section that holds the given defaults. S must be a struct.
func NewSection[S any](name string, defaults S, validate func(S, *field.Path) field.ErrorList) Section {
	settings := &defaults
	return Section{
		Name:     name,
		Enabled:  true,
		settings: reflect.ValueOf(settings),
		validate: func(path *field.Path) field.ErrorList { return validate(*settings, path) },
	}
}

// Settings returns the settings of the named module, which must be of type S.
func Settings[S any](cfg *Configuration, module string) S {
	return *cfg.Modules.named(module).settings.Interface().(*S)
}

// Fields implements overlay.Mapping.
func (s *Section) Fields() map[string]reflect.Value {
	fields := overlay.FieldsOf(s.settings.Elem())
	fields["enabled"] = reflect.ValueOf(&s.Enabled).Elem()
	return fields
}

// MarshalJSON writes the section as the file has it.
func (s Section) MarshalJSON() ([]byte, error) {
	data, err := json.Marshal(s.settings.Interface())
	if err != nil {
		return nil, err
	}
	keys := map[string]json.RawMessage{"enabled": fmt.Append(nil, s.Enabled)}
	if err := json.Unmarshal(data, &keys); err != nil {
		return nil, err
	}
	return json.Marshal(keys)
}

// Modules holds one section for each module.
type Modules []Section

// Fields implements overlay.Mapping.
func (m Modules) Fields() map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for i := range m {
		fields[m[i].Name] = reflect.ValueOf(&m[i]).Elem()
	}
	return fields
}

// MarshalJSON writes each section under its name.
func (m Modules) MarshalJSON() ([]byte, error) {
	byName := map[string]Section{}
	for _, section := range m {
		byName[section.Name] = section
	}
	return json.Marshal(byName)
}

// Names returns the modules' names in alphabetical order.
func (m Modules) Names() []string {
	return slices.Sorted(maps.Keys(m.Fields()))
}

// IsEnabled reports whether the named module is on.
func (m Modules) IsEnabled(name string) bool {
	return m.Enabled().named(name) != nil
}

// Enabled returns the modules that are on.
func (m Modules) Enabled() Modules {
	return m.without(func(s Section) bool { return !s.Enabled })
}

// Disabled returns the modules that are off.
func (m Modules) Disabled() Modules {
	return m.without(func(s Section) bool { return s.Enabled })
}

// WithWebhooks returns the modules that have admission webhooks.
func (m Modules) WithWebhooks() Modules {
	return m.without(func(s Section) bool { return !s.Webhooks })
}

func (m Modules) without(unwanted func(Section) bool) Modules {
	return slices.DeleteFunc(slices.Clone(m), unwanted)
}

func (m Modules) named(name string) *Section {
	for i := range m {
		if m[i].Name == name {
			return &m[i]
		}
	}
	return nil
}

// Select switches every module on or off, by a list such as "shuffle,ray" or "*,-ray".
func (m Modules) Select(list string) error {
	listed := map[string]bool{}
	allOthers := false
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		if item == "" {
			continue
		}
		if item == "*" {
			allOthers = true
			continue
		}
		name, off := strings.CutPrefix(item, "-")
		if m.named(name) == nil {
			return fmt.Errorf("unknown module %q; the modules are %s", name, strings.Join(m.Names(), ", "))
		}
		if wasOn, repeated := listed[name]; repeated && wasOn == off {
			return fmt.Errorf("module %q is switched both on and off", name)
		}
		listed[name] = !off
	}

	// Read as written, "-ray" would quietly stop everything.
	anyOn := allOthers || slices.Contains(slices.Collect(maps.Values(listed)), true)
	if len(listed) > 0 && !anyOn {
		return fmt.Errorf(`the list switches no module on; for all others, write "*,%s"`, list)
	}
	for i := range m {
		on, isListed := listed[m[i].Name]
		if !isListed {
			on = allOthers
		}
		m[i].Enabled = on
	}
	return nil
}
