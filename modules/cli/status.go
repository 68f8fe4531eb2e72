package cli

import (
	"time"

	"github.com/spf13/cobra"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/platform"
)

// Status is "keelson status".
func Status(modules []platform.Operations) *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Short: "Show the state of keelson and of each module", Args: cobra.NoArgs,
		Long: "Show the state of keelson and of each module.\nLines marked ! need attention, and make the command exit with 1.",
	}
	tool := platform.NewTool(cmd)
	staleAfter := cmd.Flags().Duration("stale-after", 2*time.Minute, "how long a topology report may leave out a running pod")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		in, err := tool.Inspect(cmd.Context(), modules, checks()...)
		if err != nil {
			return err
		}
		in.StaleAfter = *staleAfter
		installed, err := in.Installation(cmd.Context())
		if err != nil {
			return err
		}
		sections := []section{daemonStatus(installed, in)}
		for _, module := range modules {
			s, on := section{Name: module.Module, State: stateOff}, installed.Runs(module.Module, in)
			if on {
				s.State = stateOK
				s.examine(cmd.Context(), in, module.Status)
			} else {
				s.Findings.Notef("switched off by the configuration or by --modules")
			}
			installed.CheckWebhooks(module.Module, on, &s.Findings)
			sections = append(sections, s)
		}
		return printReport(cmd, tool.Output, sections)
	}
	return cmd
}

func daemonStatus(installed *platform.Installation, in platform.Inspection) section {
	s, deployment := section{Name: platform.Name, State: stateOK}, &installed.Deployment
	switch leader := installed.Leader(); {
	case leader != "":
		s.Findings.Notef("the leader is %s", leader)
	case deployment.UID == "" && installed.Lease.UID == "":
		s.Findings.Alertf("not installed in namespace %s; name another with --keelson-namespace", in.Config.Namespace)
	default:
		s.Findings.Alertf("no replica holds the Lease, so nothing is scheduled or reconciled")
	}
	if want, ready := ptr.Deref(deployment.Spec.Replicas, 0), deployment.Status.ReadyReplicas; ready < want {
		s.Findings.Alertf("%d of %d replicas are ready", ready, want)
	} else if want > 0 {
		s.Findings.Notef("%d of %d replicas are ready", ready, want)
	}
	if status := deployment.Status; status.UpdatedReplicas < status.Replicas {
		s.Findings.Alertf("a rollout is under way, or stuck: %d pod(s) are not up to date", status.Replicas-status.UpdatedReplicas)
	}
	s.alertConfig(in)
	return s
}
