package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform/self"
)

func statusCommand(modules module.List, factory *kubeflags.Factory) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the state of keelson and of each module",
		Long:  "Show the state of keelson and of each module.\nLines marked ! need attention, and make the command exit with 1.",
		Args:  cobra.NoArgs,
	}
	flags := factory.Bind(cmd)
	staleAfter := cmd.Flags().Duration("stale-after", 2*time.Minute, "how long a topology report may leave out a running pod")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, err := module.Connect(cmd.Context(), flags)
		if err != nil {
			return err
		}
		cluster.StaleAfter = *staleAfter
		installed, err := readInstallation(cmd.Context(), cluster)
		if err != nil {
			return err
		}
		sections := []section{daemonStatus(installed)}
		for _, m := range modules {
			sections = append(sections, moduleStatus(cmd.Context(), installed, m))
		}
		return printReport(cmd, flags.Output, sections)
	}
	return cmd
}

func moduleStatus(ctx context.Context, installed *installation, m module.Module) section {
	s := section{Name: m.Name(), State: stateOff}
	on := installed.runs(m.Name())
	if on {
		s.State = stateOK
		// A module's health explains what else is wrong with it, so it comes first.
		if !installed.hasLeader() {
			s.Findings.Alertf("not running, as keelson has no leader")
		}
		installed.checkHealth(m.Name(), &s.Findings)
		s.examine(ctx, installed.cluster, m.Status)
	} else {
		s.Findings.Notef("switched off by the configuration or by --modules")
		s.examine(ctx, installed.cluster, m.WhileOff)
	}
	installed.checkWebhooks(m.Name(), on, &s.Findings)
	return s
}

func daemonStatus(installed *installation) section {
	s := section{Name: self.Name, State: stateOK}
	leader, hasLeader := installed.leader()
	switch {
	case hasLeader:
		s.Findings.Notef("the leader is %s", leader)
	case !installed.hasDeployment() && installed.lease.UID == "":
		s.Findings.Alertf("not installed in namespace %s; name another with --keelson-namespace", installed.cluster.Config.Namespace)
	default:
		s.Findings.Alertf("no replica holds the Lease, so nothing is scheduled or reconciled")
	}

	wanted := ptr.Deref(installed.deployment.Spec.Replicas, 0)
	status := installed.deployment.Status
	if status.ReadyReplicas < wanted {
		s.Findings.Alertf("%d of %d replicas are ready", status.ReadyReplicas, wanted)
	} else if wanted > 0 {
		s.Findings.Notef("%d of %d replicas are ready", status.ReadyReplicas, wanted)
	}
	if status.UpdatedReplicas < status.Replicas {
		s.Findings.Alertf("a rollout is under way, or stuck: %d pod(s) are not up to date", status.Replicas-status.UpdatedReplicas)
	}
	s.alertConfig(installed.cluster)
	return s
}
