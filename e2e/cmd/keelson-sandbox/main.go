// Command keelson-sandbox runs keelson on a cluster that needs no Docker and no root.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-io/keelson/deploy"
	"github.com/keelson-io/keelson/e2e/demo"
	"github.com/keelson-io/keelson/e2e/sandbox"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/e2e/sandbox/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

func main() {
	root := &cobra.Command{
		Use:           "keelson-sandbox",
		Short:         "A Kubernetes cluster in one process, with keelson beside it",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(command("up", "Run a sandbox until it is signalled", false))
	root.AddCommand(command("demo", "Run a sandbox, with a tour of every module", true))
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "keelson-sandbox:", err)
		os.Exit(1)
	}
}

type flags struct {
	sandbox.Options
	configPath, manifestPath string
	install                  bool
}

func command(use, short string, tour bool) *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.complete(cmd.Context(), tour); err != nil {
				return err
			}
			restarts := make(chan os.Signal, 1)
			signal.Notify(restarts, syscall.SIGUSR1)
			f.Restarts = restarts
			out := cmd.OutOrStdout()
			began := time.Now()
			_, _ = fmt.Fprintf(out, "Starting a cluster of %d simulated nodes. Logs go to %s\n", f.Nodes, f.Dir)
			return sandbox.Run(cmd.Context(), f.Options, func(ctx context.Context, cluster sandbox.Cluster) error {
				_, _ = fmt.Fprintf(out, "Ready in %.1f s.\n", time.Since(began).Seconds())
				if tour {
					if err := demo.Run(ctx, cluster.Admin, f.Config, out); err != nil {
						return err
					}
				}
				_, err := fmt.Fprintf(out, "\nThe cluster stays up until Ctrl-C. To use it from another terminal:\n\n"+
					"  export KUBECONFIG=%s\n  kubectl get nodes,pods,rss,rayclusters -A\n  %[2]s status\n"+
					"  %[2]s nodes describe node-0\n  %[2]s capacity --cpu 10 --memory 4Gi\n",
					shellescape.Quote(cluster.Kubeconfig), shellescape.Quote(f.Binary))
				return err
			})
		},
	}
	set := cmd.Flags()
	set.StringVar(&f.Dir, "dir", "", "directory for the kubeconfig and logs (default: a new temporary one)")
	set.IntVar(&f.Nodes, "nodes", 4, "number of simulated nodes")
	set.StringVar(&f.configPath, "config", "", "keelson's configuration file")
	report := "nrt"
	var gpus int64
	if tour {
		report = "keelson"
		gpus = 1
	}
	set.StringVar(&f.Report, "report", report, "kind of topology report: keelson (its own reporter's), nrt, nfd (as Node Feature Discovery writes them) or cnr")
	set.Int64Var(&f.GPUs, "gpus", gpus, "number of GPUs in each NUMA zone")
	set.IntVar(&f.DefaultKubelets, "default-kubelets", 0, "how many of the last nodes have every resource manager off")
	set.IntVar(&f.Unreported, "unreported-nodes", 0, "how many of the last nodes have no topology report")
	set.DurationVar(&f.ReportLag, "report-lag", 2*time.Second, "how late topology reports are")
	set.StringVar(&f.Policy, "topology-policy", "single-numa-node", "the kubelets' topology manager policy")
	set.StringVar(&f.Scope, "topology-scope", "container", "the kubelets' topology manager scope")
	set.IntVar(&f.Replicas, "replicas", 1, "number of keelson processes; 0 to run your own")
	set.StringVar(&f.Binary, "keelson", "", "the keelson binary (default: beside this one)")
	set.StringVar(&f.manifestPath, "manifest", "", "manifest that installs keelson (default: deploy/keelson.yaml, built in)")
	set.BoolVar(&f.install, "install", true, "install keelson; false leaves that to helm or kubectl, and runs its pods when they come")
	set.BoolVar(&f.CRDs, "crds", true, "install the CRDs")
	set.BoolVar(&f.Bare, "bare", false, "run only etcd and the API server, for benchmarks")
	set.BoolVar(&f.RealNodes, "real-nodes", false, "serve real kubelets at "+knobs.ServiceAddress+"; only for a network namespace of its own")
	set.BoolVar(&f.StreamLists, "stream-lists", true, "let the API server stream lists")
	set.BoolVar(&f.PodGroups, "pod-groups", false, "serve Kubernetes' own PodGroup API")
	set.StringVar(&f.KubernetesVersion, "kubernetes-version", "", "older Kubernetes to emulate, such as 1.34")
	set.StringVar(&f.APIServer, "kube-apiserver", "", "kube-apiserver binary of --kubernetes-version to run instead; webhooks do not work with it")
	return cmd
}

func (f *flags) check(tour bool) error {
	switch {
	case f.Nodes < 0 || f.Nodes > kubelet.MaxNodes:
		return fmt.Errorf("--nodes must be from 0 to %d", kubelet.MaxNodes)
	case !slices.Contains([]string{"keelson", "nrt", "nfd", "cnr"}, f.Report):
		return fmt.Errorf("--report must be keelson, nrt, nfd or cnr, not %q", f.Report)
	case f.GPUs < 0 || f.GPUs > kubelet.MaxGPUs:
		return fmt.Errorf("--gpus must be from 0 to %d", kubelet.MaxGPUs)
	case min(f.DefaultKubelets, f.Unreported) < 0 || max(f.DefaultKubelets, f.Unreported) > f.Nodes:
		return errors.New("--default-kubelets and --unreported-nodes must be from 0 to --nodes")
	case f.ReportLag < 0 || f.Replicas < 0:
		return errors.New("--report-lag and --replicas must not be negative")
	case !slices.Contains([]string{"single-numa-node", "restricted", "best-effort", "none"}, f.Policy):
		return fmt.Errorf("--topology-policy must be single-numa-node, restricted, best-effort or none, not %q", f.Policy)
	case f.Scope != "container" && f.Scope != "pod":
		return fmt.Errorf("--topology-scope must be container or pod, not %q", f.Scope)
	case !f.CRDs && f.Nodes > 0:
		return errors.New("--crds=false needs --nodes 0, as nodes publish topology reports")
	case f.Bare && f.Nodes+f.Replicas > 0:
		return errors.New("--bare needs --nodes 0 and --replicas 0")
	case f.RealNodes && (f.Nodes > 0 || f.install):
		return errors.New("--real-nodes needs --nodes 0 and --install=false")
	case !f.install && (tour || f.configPath != "" || f.manifestPath != ""):
		return errors.New("--install=false cannot go with the demo, --config or --manifest")
	case tour && (f.Nodes < 3 || f.Replicas == 0 || f.GPUs == 0):
		return errors.New("the demo needs at least 3 nodes, 1 replica and 1 GPU")
	default:
		return nil
	}
}

func (f *flags) complete(ctx context.Context, tour bool) (err error) {
	if err := f.check(tour); err != nil {
		return err
	}
	if f.Binary == "" {
		f.Binary, err = sandbox.FindBinary()
		if err != nil {
			return err
		}
	}
	if err := f.loadConfig(ctx, tour); err != nil {
		return err
	}
	if f.manifestPath != "" {
		f.Manifest, err = os.ReadFile(f.manifestPath)
	} else if f.install {
		f.Manifest, err = deploy.Files.ReadFile("keelson.yaml")
	}
	if err != nil {
		return err
	}
	if f.Dir == "" {
		f.Dir, err = os.MkdirTemp("", "keelson-sandbox-")
		if err != nil {
			return err
		}
	}
	f.Dir, err = filepath.Abs(f.Dir)
	return err
}

func (f *flags) loadConfig(ctx context.Context, tour bool) (err error) {
	if f.configPath == "" && !tour && f.Report != "cnr" {
		return nil
	}
	var content []byte
	if tour {
		content, err = demo.Config()
		if err != nil {
			return err
		}
	}
	f.Config, err = sandbox.EffectiveConfig(ctx, f.Binary, f.configPath, content)
	if err != nil || f.Report != "cnr" {
		return err
	}
	// The simulated kubelets are stock ones, whichever report they publish.
	return unstructured.SetNestedField(f.Config.Object, settings.PolicyNative, "modules", "scheduler", "numa", "resourcePluginPolicy")
}
