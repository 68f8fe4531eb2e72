// Package settings is the shuffle module's section of the configuration file.
package settings

// ModuleName is the module's key in the file.
const ModuleName = "shuffle"

// Shuffle has no fields, because everything except "enabled" is set in each RemoteShuffleService.
type Shuffle struct{}
