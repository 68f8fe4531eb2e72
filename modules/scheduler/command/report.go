package command

import (
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/keelson-io/keelson/config"
	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/platform/telemetry"
	"github.com/keelson-io/keelson/modules/scheduler/reporter"
)

type reportFlags struct {
	node, kubeletDir, sysfsDir, healthAddress, kubeconfig string
}

func reportCommand() *cobra.Command {
	var flags reportFlags
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Publish this node's NUMA topology; the chart's DaemonSet runs this",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return flags.run(cmd) },
	}
	set := cmd.Flags()
	set.StringVar(&flags.node, "node-name", "", "name of this machine's Node")
	set.StringVar(&flags.kubeletDir, "kubelet-dir", "/var/lib/kubelet", "the kubelet's root directory")
	set.StringVar(&flags.sysfsDir, "sysfs-dir", "/sys", "where sysfs is mounted")
	set.StringVar(&flags.healthAddress, "health-bind-address", ":8081", "address on which to serve /readyz")
	set.StringVar(&flags.kubeconfig, "kubeconfig", "", "kubeconfig file (default: $KUBECONFIG, ~/.kube/config, or the pod's service account)")
	cobra.CheckErr(cmd.MarkFlagRequired("node-name"))
	return cmd
}

func (f reportFlags) run(cmd *cobra.Command) error {
	log, err := telemetry.SetUpLogging(config.Default().Log, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	credentials, err := kubeflags.DaemonConnection(f.kubeconfig)
	if err != nil {
		return err
	}
	r, err := reporter.New(reporter.Options{
		Node:        f.node,
		KubeletDir:  f.kubeletDir,
		System:      os.DirFS(f.sysfsDir + "/devices/system"),
		Credentials: credentials,
	})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(klog.NewContext(cmd.Context(), log.WithValues("node", f.node)))
	defer stop(nil)
	mux := http.NewServeMux()
	mux.Handle("GET /readyz", r)
	server := &http.Server{Addr: f.healthAddress, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	go func() { stop(server.ListenAndServe()) }()
	r.Run(ctx)
	if cmd.Context().Err() == nil {
		return errors.Join(errors.New("cannot serve /readyz"), context.Cause(ctx))
	}
	return nil
}
