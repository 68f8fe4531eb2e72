package main

import (
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"go.uber.org/fx"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/keelson-io/keelson/config"
)

func TestEveryCombinationOfModulesResolves(t *testing.T) {
	all := config.Default().Modules.Enabled()
	if len(all) != 4 {
		t.Fatalf("the modules that are on by default are %v, want all four", all)
	}
	for combination := range 1 << len(all) {
		var on []string
		for i, name := range all {
			if combination>>i&1 == 1 {
				on = append(on, name)
			}
		}
		cfg := config.Default()
		if err := cfg.Modules.Select(strings.Join(on, ",")); err != nil {
			t.Fatal(err)
		}
		var mgr manager.Manager
		if err := fx.ValidateApp(fx.NopLogger, fx.Supply(&rest.Config{}, logr.Discard()), modules(cfg), fx.Populate(&mgr)); err != nil {
			t.Errorf("with %v: %v", on, err)
		}
	}
}
