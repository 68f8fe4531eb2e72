package cli

import (
	"context"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform/leader"
	"github.com/keelson-io/keelson/modules/platform/self"
	"github.com/keelson-io/keelson/modules/platform/webhooks"
)

// installation is keelson's own objects in a cluster. One that is absent has no UID.
type installation struct {
	cluster    module.Cluster
	deployment appsv1.Deployment
	lease      coordinationv1.Lease
	// webhooks has an entry for each module that has webhooks.
	webhooks map[string]*webhookConfigurations
}

type webhookConfigurations struct {
	mutating   admissionv1.MutatingWebhookConfiguration
	validating admissionv1.ValidatingWebhookConfiguration
}

func readInstallation(ctx context.Context, cluster module.Cluster) (*installation, error) {
	found := &installation{cluster: cluster, webhooks: map[string]*webhookConfigurations{}}
	own := client.ObjectKey{Namespace: cluster.Config.Namespace, Name: self.Name}
	keys := map[client.Object]client.ObjectKey{&found.lease: own, &found.deployment: own}
	for _, m := range cluster.Config.Modules.WithWebhooks() {
		configurations := &webhookConfigurations{}
		found.webhooks[m.Name] = configurations
		keys[&configurations.mutating] = client.ObjectKey{Name: webhooks.ConfigurationName(m.Name)}
		keys[&configurations.validating] = client.ObjectKey{Name: webhooks.ConfigurationName(m.Name)}
	}
	for into, key := range keys {
		if err := cluster.Get(ctx, key, into); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return found, nil
}

// leader returns the host of the replica that holds the Lease, or false if none does.
func (i *installation) leader() (string, bool) { return leader.Host(&i.lease, time.Now()) }

func (i *installation) hasLeader() bool {
	_, found := i.leader()
	return found
}

func (i *installation) hasDeployment() bool { return i.deployment.UID != "" }

// runs prefers what the leader says to the configuration, which a flag may override and a rollout may not have applied yet.
func (i *installation) runs(name string) bool {
	runs, said := leader.Runs(&i.lease, name)
	if said && i.hasLeader() {
		return runs
	}
	return i.cluster.Config.Modules.IsEnabled(name)
}

// checkHealth reports what the leader says of a module.
func (i *installation) checkHealth(name string, findings *module.Findings) {
	if !i.hasLeader() {
		return
	}
	states, err := leader.Health(&i.lease)
	if err != nil {
		findings.Alertf("cannot tell: %v", err)
	}
	for _, problem := range states[name].Problems {
		findings.Alertf("degraded: %s", problem)
	}
	for _, object := range states[name].Undecodable {
		findings.Alertf("cannot decode %s", object)
	}
}

// checkWebhooks finds webhook configurations that do not match whether the module is on.
func (i *installation) checkWebhooks(name string, on bool, findings *module.Findings) {
	configurations := i.webhooks[name]
	if configurations == nil {
		return
	}
	validating := configurations.validating.Webhooks
	switch {
	case !on && len(validating)+len(configurations.mutating.Webhooks) > 0:
		findings.Alertf("its webhooks are still registered, and block requests; run keelson uninstall --modules %s", name)
	case on && len(validating) == 0:
		findings.Alertf("its webhooks are not registered, so nothing is guarded; apply the chart again")
	case on && len(validating[0].ClientConfig.CABundle) == 0:
		findings.Alertf("its webhooks have no CA bundle, so the API server cannot call them")
	}
}

// removeWebhooks plans to delete a module's webhook configurations.
func (i *installation) removeWebhooks(name string, plan *module.Plan) {
	configurations := i.webhooks[name]
	if configurations == nil {
		return
	}
	if configurations.mutating.UID != "" {
		plan.Delete(i.cluster, "MutatingWebhookConfiguration", &configurations.mutating)
	}
	if configurations.validating.UID != "" {
		plan.Delete(i.cluster, "ValidatingWebhookConfiguration", &configurations.validating)
	}
}

// removeState plans to delete what the daemon made for itself, which no manifest holds.
func (i *installation) removeState(ctx context.Context, plan *module.Plan) error {
	if i.lease.UID != "" {
		plan.Delete(i.cluster, "Lease", &i.lease)
	}
	secret := &corev1.Secret{}
	if err := i.cluster.Get(ctx, client.ObjectKey{Namespace: i.cluster.Config.Namespace, Name: webhooks.CASecret}, secret); err != nil {
		return client.IgnoreNotFound(err)
	}
	plan.Delete(i.cluster, "Secret", secret)
	return nil
}

// webhookNamespace returns where the webhook configurations say that keelson runs, or false if there are none.
func (i *installation) webhookNamespace() (string, bool) {
	for _, configurations := range i.webhooks {
		hooks := configurations.validating.Webhooks
		if len(hooks) > 0 && hooks[0].ClientConfig.Service != nil {
			return hooks[0].ClientConfig.Service.Namespace, true
		}
	}
	return "", false
}
