package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/platform/self"
)

// configChecksum is the chart's annotation on each pod.
const configChecksum = "keelson.io/config-checksum"

// stopPoll is how often to look whether the daemon has stopped.
const stopPoll = 250 * time.Millisecond

type uninstall struct {
	cluster module.Cluster
	// modules are those to clean up after.
	modules module.List
	// removeDaemon is true if that is all of them.
	removeDaemon bool

	dryRun  bool
	force   bool
	timeout time.Duration
}

func uninstallCommand(modules module.List, factory *kubeflags.Factory) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Stop keelson and remove its webhooks, finalizers, taints and disruption budgets",
		Long: "Stop keelson and remove its webhooks, finalizers, taints and disruption budgets.\n" +
			"Workloads, their data and every CRD stay. Remove the chart or the manifest afterwards.",
		Args: cobra.NoArgs,
	}
	var u uninstall
	flags := factory.Bind(cmd)
	selection := cmd.Flags().String("modules", "*", "clean up after only these modules, which must be switched off already")
	cmd.Flags().BoolVar(&u.dryRun, "dry-run", false, "print the plan, and change nothing")
	cmd.Flags().BoolVar(&u.force, "force", false, "go ahead though workloads ask for keelson's scheduler, or shuffle servers are draining")
	cmd.Flags().DurationVar(&u.timeout, "timeout", 2*time.Minute, "how long to wait for the daemon to stop")
	completeModules(cmd, modules)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		chosen := modules.DefaultConfig()
		if err := selectModules(chosen, *selection); err != nil {
			return err
		}
		u.modules = modules.Enabled(chosen)
		if len(u.modules) == 0 {
			return errors.New("--modules names no module")
		}
		u.removeDaemon = len(u.modules) == len(modules)

		var err error
		u.cluster, err = module.Connect(cmd.Context(), flags)
		if err != nil {
			return err
		}
		done, err := u.run(cmd.Context())
		if done == nil {
			return err
		}
		// What was done is shown even if a later step failed.
		printErr := kubeflags.Print(flags.Output, cmd.OutOrStdout(), done, u.write)
		return errors.Join(printErr, err)
	}
	return cmd
}

// run returns the steps that were taken, or in a dry run those that would be.
func (u *uninstall) run(ctx context.Context) (*module.Plan, error) {
	installed, err := readInstallation(ctx, u.cluster)
	if err != nil {
		return nil, err
	}
	if err := u.checkNamespace(ctx, installed); err != nil {
		return nil, err
	}
	plan, err := u.plan(ctx, installed)
	if err != nil {
		return nil, err
	}
	stop := u.stopDaemon(installed)
	refusal := u.refusal(installed, plan)
	if u.dryRun {
		plan.Steps = append(stop, plan.Steps...)
		return plan, refusal
	}
	done := &module.Plan{Obstacles: plan.Obstacles}
	if refusal != nil {
		return done, refusal
	}
	if err := takeSteps(ctx, stop, done); err != nil {
		return done, err
	}

	// The daemon may have written more before it stopped, so the plan is made again.
	installed, err = readInstallation(ctx, u.cluster)
	if err != nil {
		return done, err
	}
	plan, err = u.plan(ctx, installed)
	if err != nil {
		return done, err
	}
	done.Kept = plan.Kept
	return done, takeSteps(ctx, plan.Steps, done)
}

// checkNamespace keeps a mistyped namespace from stripping everything from a keelson that goes on running.
func (u *uninstall) checkNamespace(ctx context.Context, installed *installation) error {
	namespace, known := installed.webhookNamespace()
	if known && namespace != u.cluster.Config.Namespace {
		return fmt.Errorf("keelson's webhooks lead to namespace %[1]s; pass --keelson-namespace %[1]s", namespace)
	}
	elsewhere, err := u.cluster.Deployed(ctx, self.Name)
	if !installed.hasDeployment() && len(elsewhere) > 0 {
		return fmt.Errorf("keelson's Deployment is %s; name its namespace with --keelson-namespace", elsewhere[0])
	}
	return err
}

func takeSteps(ctx context.Context, steps []module.Step, done *module.Plan) error {
	for _, step := range steps {
		if err := step.Do(ctx); err != nil {
			return fmt.Errorf("%s: %w; run the command again to go on", step.What, err)
		}
		done.Steps = append(done.Steps, step)
	}
	return nil
}

func (u *uninstall) plan(ctx context.Context, installed *installation) (*module.Plan, error) {
	plan := &module.Plan{}
	for _, m := range u.modules {
		if err := m.Uninstall(ctx, u.cluster, plan); err != nil {
			return nil, fmt.Errorf("%s: %w", m.Name(), err)
		}
		installed.removeWebhooks(m.Name(), plan)
	}
	if !u.removeDaemon {
		return plan, nil
	}
	return plan, installed.removeState(ctx, plan)
}

// refusal returns why nothing may be changed, or nil.
func (u *uninstall) refusal(installed *installation, plan *module.Plan) error {
	// A Deployment counts even with no leader just now, as the next leader would run the module.
	daemonStays := !u.removeDaemon && (installed.hasLeader() || installed.hasDeployment())
	for _, m := range u.modules {
		if daemonStays && u.cluster.Config.Modules.IsEnabled(m.Name()) && installed.runs(m.Name()) {
			return fmt.Errorf("keelson still runs module %[1]s, and would put everything back; first set modules.%[1]s.enabled to false", m.Name())
		}
	}
	if len(plan.Obstacles) > 0 && !u.force {
		return errors.New("nothing was changed; clear what is in the way, or pass --force")
	}
	return nil
}

// stopDaemon returns the steps that come first, as a leader would put back what is removed.
func (u *uninstall) stopDaemon(installed *installation) []module.Step {
	if !u.removeDaemon {
		return []module.Step{{What: "wait until no replica runs the module", Do: u.awaitStop}}
	}
	var stop module.Plan
	if installed.hasDeployment() {
		stop.Delete(u.cluster, "Deployment", &installed.deployment)
	}
	if installed.hasDeployment() || installed.hasLeader() {
		stop.Steps = append(stop.Steps, module.Step{What: "wait for the daemon to stop", Do: u.awaitStop})
	}
	return stop.Steps
}

func (u *uninstall) awaitStop(ctx context.Context) error {
	var replica string
	var running bool
	err := wait.PollUntilContextTimeout(ctx, stopPoll, u.timeout, true, func(ctx context.Context) (bool, error) {
		var pods corev1.PodList
		err := u.cluster.List(ctx, &pods,
			client.InNamespace(u.cluster.Config.Namespace),
			client.MatchingLabels{"app.kubernetes.io/name": self.Name},
			client.MatchingFieldsSelector{Selector: informers.UnfinishedPods()})
		if err != nil {
			return false, err
		}
		installed, err := readInstallation(ctx, u.cluster)
		if err != nil {
			return false, err
		}
		replica, running = u.stillRunning(installed, pods.Items)
		return !running, nil
	})
	if err != nil && running {
		return fmt.Errorf("keelson still runs on %s: %w", replica, err)
	}
	return err
}

// stillRunning returns a replica that runs, or may come to run, what is being removed.
func (u *uninstall) stillRunning(installed *installation, pods []corev1.Pod) (string, bool) {
	for _, pod := range pods {
		hasOldConfig := pod.Annotations[configChecksum] != installed.deployment.Spec.Template.Annotations[configChecksum]
		if u.removeDaemon || hasOldConfig {
			return pod.Name, true
		}
	}
	if u.removeDaemon || slices.ContainsFunc(u.modules, func(m module.Module) bool { return installed.runs(m.Name()) }) {
		return installed.leader()
	}
	return "", false
}

func (u *uninstall) write(plan *module.Plan, out io.Writer) error {
	var text strings.Builder
	list := func(title string, lines []string) {
		if len(lines) > 0 {
			text.WriteString(title + ":\n")
		}
		for _, line := range lines {
			text.WriteString("  " + printers.EscapeTerminal(line) + "\n")
		}
	}
	var steps []string
	for _, step := range plan.Steps {
		steps = append(steps, step.What)
	}
	stepsTitle := "Done"
	if u.dryRun {
		stepsTitle = "Would"
	}
	list("In the way", plan.Obstacles)
	list(stepsTitle, steps)
	list("Kept", plan.Kept)
	if text.Len() == 0 {
		text.WriteString("Nothing was changed.\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}
