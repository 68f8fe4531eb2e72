package rollout

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/drain"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
)

// upgradePhase is how far the servers' upgrade has come.
type upgradePhase int

const (
	noUpgrade upgradePhase = iota
	// awaitingRevision means that the StatefulSet controller has not yet named the revision of the new template.
	// Until it has, nobody can tell which servers are outdated.
	awaitingRevision
	// replacingServers means that a server in the upgrade's scope is outdated, missing or starting.
	replacingServers
	// upgradeDone lasts for one pass, in which Complete ends the upgrade.
	upgradeDone
)

func (p *Servers) upgradePhase(servers []observed.Server) upgradePhase {
	switch {
	case p.Upgrade == nil:
		return noUpgrade
	case !p.RevisionKnown:
		return awaitingRevision
	case p.Progress(servers) != Progress{}:
		return replacingServers
	default:
		return upgradeDone
	}
}

// startUpgrade replaces any upgrade that is under way.
func (p *Servers) startUpgrade(strategy v1alpha1.UpgradeStrategy, cause trigger, servers []observed.Server) {
	p.Upgrade = &Upgrade{UpgradeStrategy: strategy}
	p.restarting = nil
	restartsByName := strategy.Type == v1alpha1.SpecificUpgrade && cause == syncSwitchedOn
	if strategy.Type != v1alpha1.FullRestart && !restartsByName {
		return
	}
	for _, s := range servers {
		if p.inScope(s.Ordinal()) {
			p.Upgrade.Restart = append(p.Upgrade.Restart, s.UID)
		}
	}
}

// PodName is the name of the server with that ordinal.
func (p *Servers) PodName(ordinal int32) string {
	return fmt.Sprintf("%s-%d", p.StatefulSet.Name, ordinal)
}

// inScope reports whether the upgrade under way covers an ordinal.
func (p *Servers) inScope(ordinal int32) bool {
	if p.Upgrade == nil || ordinal < 0 || ordinal >= p.Replicas {
		return false
	}
	switch p.Upgrade.Type {
	case v1alpha1.PartitionUpgrade:
		return ordinal >= ptr.Deref(p.Upgrade.Partition, 0)
	case v1alpha1.SpecificUpgrade:
		return slices.Contains(p.Upgrade.SpecificNames, p.PodName(ordinal))
	default:
		return true
	}
}

// Outdated reports whether the upgrade has yet to replace a server. While the revision is not known, the answer is
// true only for the servers that were already draining for an upgrade, so that those drains carry on.
func (p *Servers) Outdated(s observed.Server, previous drain.Index) bool {
	if !p.inScope(s.Ordinal()) {
		return false
	}
	if !p.RevisionKnown {
		return previous[s.UID].Cause == v1alpha1.CauseUpgrade
	}
	if p.restarting == nil {
		p.restarting = sets.New(p.Upgrade.Restart...)
	}
	return s.Revision() != p.StatefulSet.Status.UpdateRevision || p.restarting.Has(s.UID)
}

// Progress counts the servers that an upgrade is not done with.
type Progress struct {
	// Outdated counts the servers that are yet to be replaced.
	Outdated int
	// Starting counts those whose replacement is missing, not Ready or not registered.
	Starting int
}

// Progress is zero if no upgrade is under way.
func (p *Servers) Progress(servers []observed.Server) Progress {
	byOrdinal := map[int32]observed.Server{}
	for _, s := range servers {
		byOrdinal[s.Ordinal()] = s
	}
	var progress Progress
	for ordinal := range p.Replicas {
		if !p.inScope(ordinal) {
			continue
		}
		s, exists := byOrdinal[ordinal]
		switch {
		case exists && p.Outdated(s, nil):
			progress.Outdated++
		case !exists || !s.Registration.Active || s.Registration.Assumed:
			progress.Starting++
		}
	}
	return progress
}

// UnknownNames returns the specificNames that name no server of this service.
func (p *Servers) UnknownNames(strategy v1alpha1.UpgradeStrategy) []string {
	if strategy.Type != v1alpha1.SpecificUpgrade {
		return nil
	}
	known := sets.New[string]()
	for ordinal := range p.Replicas {
		known.Insert(p.PodName(ordinal))
	}
	return slices.DeleteFunc(slices.Clone(strategy.SpecificNames), known.Has)
}
