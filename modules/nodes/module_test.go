package nodes_test

import (
	"testing"

	"go.uber.org/fx"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/nodes"
	"github.com/keelson-io/keelson/modules/platform"
)

func readerOfNodes(name string, include ...fx.Option) module.Module {
	return module.New(module.Spec[struct{}]{
		Name:   name,
		Daemon: fx.Options(fx.Options(include...), fx.Invoke(func(nodes.Reader) {})),
	})
}

func TestTwoModulesCanIncludeTheNodesModule(t *testing.T) {
	both := module.List{readerOfNodes("first", nodes.Module()), readerOfNodes("second", nodes.Module())}
	if err := platform.ValidateWiring(both.DefaultConfig(), both); err != nil {
		t.Error(err)
	}
}

// Otherwise a module would stop working when the one that it leans on is switched off.
func TestAModuleCannotUseTheReaderOfAnother(t *testing.T) {
	both := module.List{readerOfNodes("first", nodes.Module()), readerOfNodes("second")}
	if err := platform.ValidateWiring(both.DefaultConfig(), both); err == nil {
		t.Error("the second module got a Reader without including nodes.Module()")
	}
}
