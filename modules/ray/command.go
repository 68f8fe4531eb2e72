package ray

import (
	"context"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/platform/pki"
)

// commands returns "keelson ray".
func commands(factory *kubeflags.Factory) []*cobra.Command {
	cmd := &cobra.Command{
		Use: "ray", Short: "Commands for RayClusters", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(issueCertCommand(), credentialsCommand(factory), checkCommand(factory))
	return []*cobra.Command{cmd}
}

func issueCertCommand() *cobra.Command {
	var from, to string
	var hosts []string
	var patience time.Duration
	cmd := &cobra.Command{
		Use:   "issue-cert",
		Short: "Sign a Ray pod's certificate (run by the injected init container)",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			nodeType := os.Getenv(nodeTypeEnv)
			if nodeType == string(rayv1.RedisCleanupNode) {
				return nil
			}
			podIPs := os.Getenv(podIPsEnv)
			if podIPs == "" {
				return fmt.Errorf("%s is empty, and Ray needs the pod's IP in its certificate", podIPsEnv)
			}
			cmd.PrintErrf("Waiting up to %s for the cluster's CA in %s\n", patience, from)
			authority, err := awaitAuthority(cmd.Context(), from, patience)
			if err != nil {
				return err
			}
			all := slices.Concat(strings.Split(podIPs, ","), []string{"127.0.0.1", "::1", "localhost"}, hosts)
			leaf, err := authority.Issue(pkix.Name{CommonName: "ray-" + nodeType}, all, time.Now())
			if err != nil {
				return err
			}
			// Ray may run as any user, and only this pod can see the volume.
			for name, content := range map[string][]byte{certFile: leaf.Cert, keyFile: leaf.Key, CACertKey: authority.Cert} {
				err = errors.Join(err, os.WriteFile(filepath.Join(to, name), content, 0o644))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&from, "ca-dir", caDir, "directory that holds "+CACertKey+" and "+CAPrivateKeyKey)
	cmd.Flags().StringVar(&to, "out-dir", tlsDir, "directory to write to")
	cmd.Flags().StringArrayVar(&hosts, "host", nil, "another name for the certificate; may be repeated")
	cmd.Flags().DurationVar(&patience, "wait", 3*time.Minute, "how long to wait for the CA")
	return cmd
}

// awaitAuthority waits because the kubelet fills an optional Secret volume late.
func awaitAuthority(ctx context.Context, dir string, patience time.Duration) (authority *pki.Authority, err error) {
	timeout := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		cert, certErr := os.ReadFile(filepath.Join(dir, CACertKey))
		key, keyErr := os.ReadFile(filepath.Join(dir, CAPrivateKeyKey))
		if err = errors.Join(certErr, keyErr); err == nil {
			authority, err = pki.LoadAuthority(pki.Pair{Cert: cert, Key: key})
		}
		return err == nil, nil
	})
	if timeout != nil {
		return nil, fmt.Errorf("no usable CA after %s; keelson makes its Secret, so check the RayCluster's Events: %w", patience, err)
	}
	return authority, nil
}
