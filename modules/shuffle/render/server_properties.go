package render

import (
	"strconv"
	"strings"
	"time"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/properties"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

const nettyPortProperty = "rss.server.netty.port"

// RefreshAnnotation is read by nothing, and is not on new pods. It only counts towards the digest of a template.
const RefreshAnnotation = "keelson.io/app-count-refresh"

// nettyPort is 0 if server.conf turns Netty off, or asks for a random port. Netty is on by default from Uniffle 0.10.
func nettyPort(values map[properties.Key]string) int32 {
	serverType, found := properties.Lookup(values, "rss.rpc.server.type")
	if found && !strings.EqualFold(serverType, "GRPC_NETTY") {
		return 0
	}
	text, found := properties.Lookup(values, nettyPortProperty)
	if !found {
		return server.DefaultNettyPort
	}
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return int32(port)
}

// nettyPortToDeclare is 0 if declaring the port could do harm. On the host's network, a declared port is reserved on
// the node. Services that share nodes have their own RPC ports, and Uniffle moves all but the first of them off the
// default Netty port.
func nettyPortToDeclare(rss *v1alpha1.RemoteShuffleService, values map[properties.Key]string, port int32) int32 {
	config := &rss.Spec.ShuffleServer
	_, chosenByUser := properties.Lookup(values, nettyPortProperty)
	if !chosenByUser && config.OnHostNetwork() && config.RPC() != v1alpha1.DefaultRPCPort {
		return 0
	}
	return port
}

// digestAnnotations are part of the digests that are stored on users' StatefulSets, so they must not change.
func digestAnnotations(values map[properties.Key]string) map[string]string {
	refresh := 30 * time.Second
	if expiry, found := values["rss.server.app.expired.withoutHeartbeat"]; found {
		refresh = 5 * time.Minute
		millis, err := strconv.ParseUint(strings.TrimSpace(expiry), 10, 40)
		if err == nil && millis > 0 {
			refresh = time.Duration(millis) * time.Millisecond / 2
		}
	}
	port, err := strconv.ParseUint(strings.TrimSpace(values[nettyPortProperty]), 10, 16)
	if err != nil {
		port = server.DefaultNettyPort
	}
	return map[string]string{
		RefreshAnnotation:          refresh.String(),
		server.NettyPortAnnotation: strconv.FormatUint(port, 10),
	}
}
