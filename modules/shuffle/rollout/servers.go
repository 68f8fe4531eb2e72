package rollout

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/drain"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/render"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// Servers is the plan for the servers' StatefulSet. PlanServers or HoldServers starts it before the drains are
// decided, and Complete finishes it afterwards.
type Servers struct {
	Applied
	// StatefulSet is the object to write.
	StatefulSet *appsv1.StatefulSet
	// RevisionKnown is true if the StatefulSet's status names the revision of the planned template.
	RevisionKnown bool
	// AwaitingSync is true if the spec has changes that wait for spec.shuffleServer.sync.
	AwaitingSync bool

	// restarting is Upgrade.Restart as a set. It is made on first use.
	restarting sets.Set[types.UID]
}

// PlanServers decides which parts of the spec reach the servers. live is nil if there is no StatefulSet yet.
// want is nil if the user's ConfigMap cannot be used, and the template then stays as it is. They are never both nil.
func PlanServers(
	rss *v1alpha1.RemoteShuffleService, live *appsv1.StatefulSet, want *render.Workloads, servers []observed.Server,
) *Servers {
	config := &rss.Spec.ShuffleServer
	if live == nil {
		return planCreation(config, want)
	}
	applied, found := AppliedOf(live)
	if !found {
		applied = adoptServers(rss, live, want, servers)
	}
	plan := carryOn(live, applied, config.Autoscaled())
	if !config.Autoscaled() && ptr.Deref(config.Sync, false) {
		plan.Replicas = config.Size()
	}
	if want != nil {
		plan.planTemplate(config, want.ServerTemplates, servers)
	}
	return plan
}

// HoldServers is the plan for a service whose spec cannot be trusted. It takes nothing from the spec, and carries on
// with the scale-down or upgrade that was applied before. It returns nil if nothing was ever applied.
func HoldServers(live *appsv1.StatefulSet, autoscaled bool) *Servers {
	if live == nil {
		return nil
	}
	applied, found := AppliedOf(live)
	if !found {
		return nil
	}
	return carryOn(live, applied, autoscaled)
}

func planCreation(config *v1alpha1.ShuffleServerConfig, want *render.Workloads) *Servers {
	plan := &Servers{
		StatefulSet: want.Servers.DeepCopy(),
		Applied: Applied{
			Sync:     ptr.Deref(config.Sync, false),
			Replicas: *want.Servers.Spec.Replicas,
			Strategy: workload.Digest(config.UpgradeStrategy),
		},
	}
	plan.rollTo(want.ServerTemplates)
	return plan
}

func carryOn(live *appsv1.StatefulSet, applied Applied, autoscaled bool) *Servers {
	plan := &Servers{
		Applied:       applied,
		StatefulSet:   live.DeepCopy(),
		RevisionKnown: live.Status.ObservedGeneration == live.Generation,
	}
	if autoscaled {
		plan.Replicas = *live.Spec.Replicas
	}
	return plan
}

// planTemplate starts an upgrade if the spec asks for one, and sets the pod template.
func (p *Servers) planTemplate(config *v1alpha1.ShuffleServerConfig, templates render.Templates, servers []observed.Server) {
	requested := workload.Digest(templates.Requested)
	strategy := workload.Digest(config.UpgradeStrategy)
	templateEdited := requested != p.Template
	strategyEdited := strategy != p.Strategy

	state, cause := p.syncState().next(ptr.Deref(config.Sync, false), templateEdited || strategyEdited)
	p.setSyncState(state)
	if cause != noTrigger {
		p.startUpgrade(config.UpgradeStrategy, cause, servers)
		p.Strategy = strategy
		// A template that lacks only keelson's improvements stays until servers have to restart anyway.
		lacksImprovements := p.Improved != workload.Digest(templates.Improved)
		restartsAnyway := len(p.Upgrade.Restart) > 0
		if templateEdited || (lacksImprovements && restartsAnyway) {
			p.rollTo(templates)
			p.RevisionKnown = false
		}
	}
	p.writeTemplate(&p.StatefulSet.Spec.Template, templates)

	replicasPending := !config.Autoscaled() && p.Replicas != config.Size()
	p.AwaitingSync = requested != p.Template || replicasPending
}

// Complete sets the StatefulSet's replicas and update strategy, ends an upgrade that is done, and stores the record.
func (p *Servers) Complete(servers []observed.Server, drains drain.List) {
	spec := &p.StatefulSet.Spec
	spec.Replicas = new(p.safeReplicas(servers, drains))

	switch p.upgradePhase(servers) {
	case awaitingRevision, replacingServers:
		// keelson, and not the StatefulSet controller, chooses which server goes when.
		spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
	case upgradeDone:
		spec.UpdateStrategy = server.Partitioned(p.lowestIdlePartition(servers))
		p.Upgrade = nil
	case noUpgrade:
		status := p.StatefulSet.Status
		if p.RevisionKnown && !p.Adopted && status.CurrentRevision == status.UpdateRevision {
			// With the partition above every ordinal, someone else's edit of the template replaces no server.
			spec.UpdateStrategy = server.Partitioned(*spec.Replicas)
		}
	}
	p.storeIn(p.StatefulSet)
}

// safeReplicas grows the StatefulSet at once, and shrinks it only past servers that are released.
func (p *Servers) safeReplicas(servers []observed.Server, drains drain.List) int32 {
	replicas := p.Replicas
	byUID := drains.ByUID()
	for _, s := range servers {
		if s.Ordinal() < *p.StatefulSet.Spec.Replicas && !byUID.Released(s) {
			replicas = max(replicas, s.Ordinal()+1)
		}
	}
	return replicas
}

// lowestIdlePartition is the lowest partition at which the StatefulSet controller would replace no pod.
func (p *Servers) lowestIdlePartition(servers []observed.Server) int32 {
	updated := sets.New[int32]()
	for _, s := range servers {
		if s.Revision() == p.StatefulSet.Status.UpdateRevision {
			updated.Insert(s.Ordinal())
		}
	}
	partition := *p.StatefulSet.Spec.Replicas
	for partition > 0 && updated.Has(partition-1) {
		partition--
	}
	return partition
}
