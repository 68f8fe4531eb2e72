package validation

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

// Warnings names what a valid spec has that is ignored or unwise.
func Warnings(rss *v1alpha1.RemoteShuffleService) []string {
	coordinators, servers := &rss.Spec.Coordinator, &rss.Spec.ShuffleServer
	var warnings []string
	if coordinators.Size() > 1 {
		warnings = append(warnings, "spec.coordinator.replicas: each copy hears from only some servers; raise count instead")
	}
	samePorts := sets.New(coordinators.RPC(), coordinators.HTTP()).HasAny(servers.RPC(), servers.HTTP())
	if samePorts && coordinators.OnHostNetwork() && servers.OnHostNetwork() {
		warnings = append(warnings, "coordinators and servers use the same host ports, so they cannot share a node")
	}
	if coordinators.Autoscaler != nil && coordinators.Autoscaler.Enable {
		warnings = append(warnings, "spec.coordinator.autoscaler is ignored")
	}
	if servers.RPCNodePort != nil || servers.HTTPNodePort != nil {
		warnings = append(warnings, "spec.shuffleServer.rpcNodePort and httpNodePort are ignored")
	}
	for _, role := range Roles(rss) {
		if len(role.Parameters) > 0 {
			warnings = append(warnings, role.Path.Child("parameters").String()+" is ignored; put properties in the ConfigMap")
		}
	}
	return warnings
}
