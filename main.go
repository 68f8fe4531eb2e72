// Command keelson is one Kubernetes daemon for clusters that run Spark, Ray and
// latency-sensitive pods.
package main

import (
	"os"

	"github.com/keelson-io/keelson/modules/cli"
	"github.com/keelson-io/keelson/modules/lifecycle"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/ray"
	"github.com/keelson-io/keelson/modules/scheduler"
	"github.com/keelson-io/keelson/modules/shuffle"
)

// modules is the one list from which the configuration file, the daemon and the commands are derived.
func modules() module.List {
	return module.List{
		shuffle.Module(),
		scheduler.Module(),
		lifecycle.Module(),
		ray.Module(),
	}
}

func main() {
	os.Exit(cli.Main(modules()))
}
