package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

func (m *Modules) switches() map[string]*bool {
	return map[string]*bool{
		"lifecycle": &m.Lifecycle.Enabled,
		"ray":       &m.Ray.Enabled,
		"scheduler": &m.Scheduler.Enabled,
		"shuffle":   &m.Shuffle.Enabled,
	}
}

// Names lists every module.
func (m *Modules) Names() []string { return slices.Sorted(maps.Keys(m.switches())) }

// Enabled names the modules that are on.
func (m *Modules) Enabled() []string { return m.filter(m.Names(), true) }

// WithWebhooks names the modules that have webhooks and are on, or off.
func (m *Modules) WithWebhooks(on bool) []string {
	return m.filter([]string{"ray", "shuffle"}, on)
}

func (m *Modules) filter(names []string, on bool) []string {
	return slices.DeleteFunc(names, func(name string) bool { return *m.switches()[name] != on })
}

// Select sets every switch from a list such as "shuffle,ray" or "*,-ray".
func (m *Modules) Select(list string) error {
	switches := m.switches()
	named, rest := map[string]bool{}, false
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		name, off := strings.CutPrefix(item, "-")
		switch was, repeated := named[name]; {
		case item == "":
		case item == "*":
			rest = true
		case switches[name] == nil:
			return fmt.Errorf("unknown module %q; the modules are %s", name, strings.Join(m.Names(), ", "))
		case repeated && was == off:
			return fmt.Errorf("module %q is switched both on and off", name)
		default:
			named[name] = !off
		}
	}
	// Read as written, "-ray" would quietly stop everything.
	if !rest && len(named) > 0 && !slices.Contains(slices.Collect(maps.Values(named)), true) {
		return fmt.Errorf(`the list switches no module on; for all others, write "*,%s"`, list)
	}
	for name, enabled := range switches {
		on, isNamed := named[name]
		*enabled = on || !isNamed && rest
	}
	return nil
}
