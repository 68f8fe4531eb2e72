package server

// ReleasedLabel takes a server's pod out of the disruption budget. Its value says why.
const ReleasedLabel = "keelson.io/released"

// The values of ReleasedLabel.
const (
	// ReleasedDrained marks a server that is excluded and empty. Only this value lets a running server be deleted.
	ReleasedDrained = "drained"
	// ReleasedStopped marks a server that has no data to lose.
	ReleasedStopped = "stopped"
)

// keelson's annotations on a server's pod.
const (
	// ForceAnnotation, set to "true", gives up the server's data.
	ForceAnnotation = "keelson.io/force-delete"
	// RequestedAnnotation is the time at which a deletion or eviction was last refused.
	RequestedAnnotation = "keelson.io/drain-requested"
	// PreemptorAnnotation names, as namespace/name/UID, the pod for which a scheduler last tried to delete the server.
	PreemptorAnnotation = "keelson.io/preemptor"
	// NettyPortAnnotation is the configured Netty port, which is part of some server IDs.
	NettyPortAnnotation = "keelson.io/netty-port"
)

// DefaultNettyPort is Uniffle's default for rss.server.netty.port.
const DefaultNettyPort = 17000
