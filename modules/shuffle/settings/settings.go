// Package settings is the shuffle module's section of the configuration file.
package settings

// ModuleName is the module's key in the file.
const ModuleName = "shuffle"

// Shuffle is small, because nearly everything is set in each RemoteShuffleService.
type Shuffle struct {
	// DrainDriftedNodes drains the servers of a node that Karpenter marks as drifted.
	DrainDriftedNodes bool `json:"drainDriftedNodes"`
}

// Default is the section with nothing set.
func Default() Shuffle { return Shuffle{DrainDriftedNodes: true} }
