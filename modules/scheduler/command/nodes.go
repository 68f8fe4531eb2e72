package command

import (
	"context"
	"fmt"
	"strings"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// DescribeNode adds the node's zones, and the pods in them.
func DescribeNode(ctx context.Context, cluster module.Cluster, cfg settings.Scheduler, node module.Node, findings *module.Findings) error {
	s, err := takeSnapshotOf(ctx, cluster, cfg, focus{}, node.Node)
	if err != nil {
		return err
	}
	t := s.topologyOf(node.Name)
	if t.Policy != "" {
		findings.Notef("%s, %s scope", t.Policy, t.Scope)
	}
	if t.Note != "" {
		*findings = append(*findings, module.Finding{Attention: s.malformed[node.Name] != nil, Text: t.Note})
	}
	pods := t.podsByZone()
	for rest := t.Zones; len(rest) > 0; {
		zone := rest[0].Zone
		var uses []string
		for ; len(rest) > 0 && rest[0].Zone == zone; rest = rest[1:] {
			uses = append(uses, fmt.Sprint(rest[0].Resource, " ", rest[0].amounts()))
		}
		findings.Notef("zone %d: %s", zone, strings.Join(uses, ", "))
		if len(pods[zone]) > 0 {
			findings.Notef("pods in zone %d: %s", zone, strings.Join(pods[zone], ", "))
		}
	}
	return nil
}
