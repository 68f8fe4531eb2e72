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

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/platform"
)

// configChecksum is the chart's annotation on each pod.
const configChecksum = "keelson.io/config-checksum"

type uninstall struct {
	in      platform.Inspection
	modules []platform.Operations
	// whole says that the daemon goes too.
	whole, dryRun, force bool
	timeout              time.Duration
}

// Uninstall is "keelson uninstall".
func Uninstall(modules []platform.Operations) *cobra.Command {
	cmd := &cobra.Command{
		Use: "uninstall", Short: "Stop keelson and remove its webhooks, finalizers, taints and disruption budgets", Args: cobra.NoArgs,
		Long: "Stop keelson and remove its webhooks, finalizers, taints and disruption budgets.\n" +
			"Workloads, their data and every CRD stay. Remove the chart or the manifest afterwards.",
	}
	var u uninstall
	tool := platform.NewTool(cmd)
	selection := cmd.Flags().String("modules", "*", "clean up after only these modules, which must be switched off already")
	cmd.Flags().BoolVar(&u.dryRun, "dry-run", false, "print the plan, and change nothing")
	cmd.Flags().BoolVar(&u.force, "force", false, "go ahead though workloads ask for keelson's scheduler, or shuffle servers are draining")
	cmd.Flags().DurationVar(&u.timeout, "timeout", 2*time.Minute, "how long to wait for the daemon to stop")
	completeModules(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		chosen := config.Default()
		if err := selectModules(chosen, *selection); err != nil {
			return err
		}
		u.modules = slices.DeleteFunc(slices.Clone(modules), func(m platform.Operations) bool { return !slices.Contains(chosen.Modules.Enabled(), m.Module) })
		if u.whole = len(u.modules) == len(modules); len(u.modules) == 0 {
			return errors.New("--modules names no module")
		}
		if u.in, err = tool.Inspect(cmd.Context(), modules, checks()...); err != nil {
			return err
		}
		done, err := u.run(cmd.Context())
		if done == nil {
			return err
		}
		return errors.Join(platform.Print(tool.Output, cmd.OutOrStdout(), done, u.write), err)
	}
	return cmd
}

// run returns the plan, cut down to the steps that were taken unless this is a dry run.
func (u *uninstall) run(ctx context.Context) (*platform.Removal, error) {
	installed, err := u.in.Installation(ctx)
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
	switch {
	case u.dryRun:
		plan.Steps = append(stop, plan.Steps...)
		return plan, refusal
	case refusal != nil:
		return &platform.Removal{Obstacles: plan.Obstacles}, refusal
	}
	done := &platform.Removal{Obstacles: plan.Obstacles}
	if err := take(ctx, stop, done); err != nil {
		return done, err
	}
	// The daemon may have written more until it stopped.
	if installed, err = u.in.Installation(ctx); err == nil {
		plan, err = u.plan(ctx, installed)
	}
	if err != nil {
		return done, err
	}
	done.Kept = plan.Kept
	return done, take(ctx, plan.Steps, done)
}

// checkNamespace keeps a mistyped one from stripping everything from a keelson that runs on.
func (u *uninstall) checkNamespace(ctx context.Context, installed *platform.Installation) error {
	if namespace := installed.WebhookNamespace(); namespace != "" && namespace != u.in.Config.Namespace {
		return fmt.Errorf("keelson's webhooks lead to namespace %[1]s; pass --keelson-namespace %[1]s", namespace)
	}
	elsewhere, err := u.in.Deployed(ctx, platform.Name)
	if installed.Deployment.UID == "" && len(elsewhere) > 0 {
		return fmt.Errorf("keelson's Deployment is %s; name its namespace with --keelson-namespace", elsewhere[0])
	}
	return err
}

func take(ctx context.Context, steps []platform.Step, done *platform.Removal) error {
	for _, step := range steps {
		if err := step.Do(ctx); err != nil {
			return fmt.Errorf("%s: %w; run the command again to go on", step.What, err)
		}
		done.Steps = append(done.Steps, step)
	}
	return nil
}

func (u *uninstall) plan(ctx context.Context, installed *platform.Installation) (*platform.Removal, error) {
	plan := &platform.Removal{}
	for _, module := range u.modules {
		if err := module.Leftovers(ctx, u.in, plan); err != nil {
			return nil, fmt.Errorf("%s: %w", module.Module, err)
		}
		installed.RemoveWebhooks(module.Module, u.in, plan)
	}
	if !u.whole {
		return plan, nil
	}
	return plan, installed.RemoveState(ctx, u.in, plan)
}

func (u *uninstall) refusal(installed *platform.Installation, plan *platform.Removal) error {
	for _, module := range u.modules {
		// With no leader just now, the next one would still run it.
		if !u.whole && slices.Contains(u.in.Config.Modules.Enabled(), module.Module) && installed.Runs(module.Module, u.in) &&
			(installed.Leader() != "" || installed.Deployment.UID != "") {
			return fmt.Errorf("keelson still runs module %[1]s, and would put everything back; first set modules.%[1]s.enabled to false", module.Module)
		}
	}
	if len(plan.Obstacles) > 0 && !u.force {
		return errors.New("nothing was changed; clear what is in the way, or pass --force")
	}
	return nil
}

// stopDaemon comes first, as a leader would put back what is removed.
func (u *uninstall) stopDaemon(installed *platform.Installation) []platform.Step {
	var stop platform.Removal
	if u.whole && installed.Deployment.UID != "" {
		stop.Delete(u.in, "Deployment", &installed.Deployment)
	}
	if u.whole && (installed.Deployment.UID != "" || installed.Leader() != "") {
		stop.Steps = append(stop.Steps, platform.Step{What: "wait for the daemon to stop", Do: u.awaitStop})
	}
	if !u.whole {
		stop.Steps = append(stop.Steps, platform.Step{What: "wait until no replica runs the module", Do: u.awaitStop})
	}
	return stop.Steps
}

func (u *uninstall) awaitStop(ctx context.Context) error {
	var running string
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, u.timeout, true, func(ctx context.Context) (bool, error) {
		var pods corev1.PodList
		listErr := u.in.List(ctx, &pods, client.InNamespace(u.in.Config.Namespace), client.MatchingLabels{"app.kubernetes.io/name": platform.Name},
			client.MatchingFieldsSelector{Selector: platform.UnfinishedPods()})
		installed, err := u.in.Installation(ctx)
		if err = errors.Join(err, listErr); err != nil {
			return false, err
		}
		running = u.stillRunning(installed, pods.Items)
		return running == "", nil
	})
	if err != nil && running != "" {
		return fmt.Errorf("keelson still runs on %s: %w", running, err)
	}
	return err
}

// stillRunning names a replica that runs, or may come to run, what is being removed.
func (u *uninstall) stillRunning(installed *platform.Installation, pods []corev1.Pod) string {
	for _, pod := range pods {
		if u.whole || pod.Annotations[configChecksum] != installed.Deployment.Spec.Template.Annotations[configChecksum] {
			return pod.Name
		}
	}
	if u.whole || slices.ContainsFunc(u.modules, func(m platform.Operations) bool { return installed.Runs(m.Module, u.in) }) {
		return installed.Leader()
	}
	return ""
}

func (u *uninstall) write(r *platform.Removal, out io.Writer) error {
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
	for _, step := range r.Steps {
		steps = append(steps, step.What)
	}
	list("In the way", r.Obstacles)
	list(map[bool]string{true: "Would", false: "Done"}[u.dryRun], steps)
	if list("Kept", r.Kept); text.Len() == 0 {
		text.WriteString("Nothing was changed.\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}
