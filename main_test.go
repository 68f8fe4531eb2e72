package main

import (
	"strings"
	"testing"

	"github.com/keelson-io/keelson/modules/platform"
)

func TestEveryCombinationOfModulesResolves(t *testing.T) {
	all := modules().DefaultConfig().Modules.Enabled().Names()
	if len(all) != len(modules()) {
		t.Fatalf("the modules that are on by default are %v, want all", all)
	}
	for combination := range 1 << len(all) {
		var on []string
		for i, name := range all {
			if combination>>i&1 == 1 {
				on = append(on, name)
			}
		}
		cfg := modules().DefaultConfig()
		if err := cfg.Modules.Select(strings.Join(on, ",")); err != nil {
			t.Fatal(err)
		}
		if err := platform.ValidateWiring(cfg, modules()); err != nil {
			t.Errorf("with %v: %v", on, err)
		}
	}
}
