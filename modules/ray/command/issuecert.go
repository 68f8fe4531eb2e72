package command

import (
	"context"
	"crypto/x509/pkix"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/keelson-io/keelson/modules/platform/pki"
	"github.com/keelson-io/keelson/modules/ray/profile"
)

const caPollInterval = 250 * time.Millisecond

type issueCertOptions struct {
	caDir   string
	outDir  string
	hosts   []string
	timeout time.Duration
}

func issueCertCommand() *cobra.Command {
	var options issueCertOptions
	cmd := &cobra.Command{
		Use:   "issue-cert",
		Short: "Sign a Ray pod's certificate (run by the injected init container)",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return options.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&options.caDir, "ca-dir", profile.CADir,
		"directory that holds "+profile.CACertKey+" and "+profile.CAPrivateKeyKey)
	flags.StringVar(&options.outDir, "out-dir", profile.TLSDir, "directory to write to")
	flags.StringArrayVar(&options.hosts, "host", nil, "another name for the certificate; may be repeated")
	flags.DurationVar(&options.timeout, "wait", 3*time.Minute, "how long to wait for the CA")
	return cmd
}

func (o *issueCertOptions) run(cmd *cobra.Command) error {
	// A Redis cleanup pod is a copy of the head, but it never dials Ray, and the CA may be gone by the time it runs.
	nodeType := os.Getenv(profile.NodeTypeEnv)
	if nodeType == string(rayv1.RedisCleanupNode) {
		return nil
	}
	podIPs := os.Getenv(profile.PodIPsEnv)
	if podIPs == "" {
		return fmt.Errorf("%s is empty, and Ray needs the pod's IP in its certificate", profile.PodIPsEnv)
	}
	cmd.PrintErrf("Waiting up to %s for the cluster's CA in %s\n", o.timeout, o.caDir)
	ca, err := o.waitForCA(cmd.Context())
	if err != nil {
		return err
	}
	hosts := slices.Concat(strings.Split(podIPs, ","), []string{"127.0.0.1", "::1", "localhost"}, o.hosts)
	leaf, err := ca.Issue(pkix.Name{CommonName: "ray-" + nodeType}, hosts, time.Now())
	if err != nil {
		return err
	}
	files := map[string][]byte{profile.CertFile: leaf.Cert, profile.KeyFile: leaf.Key, profile.CACertKey: ca.Cert}
	for name, content := range files {
		// The files are world-readable because Ray may run as any user. Only this pod can see the volume.
		if err := os.WriteFile(filepath.Join(o.outDir, name), content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// waitForCA polls, because the kubelet fills an optional Secret volume only some time after the Secret appears.
func (o *issueCertOptions) waitForCA(ctx context.Context) (*pki.Authority, error) {
	var ca *pki.Authority
	var lastErr error
	err := wait.PollUntilContextTimeout(ctx, caPollInterval, o.timeout, true, func(context.Context) (bool, error) {
		ca, lastErr = readCA(o.caDir)
		return lastErr == nil, nil
	})
	if err != nil {
		return nil, fmt.Errorf("no usable CA after %s; keelson makes its Secret, so check the RayCluster's Events: %w",
			o.timeout, lastErr)
	}
	return ca, nil
}

func readCA(dir string) (*pki.Authority, error) {
	cert, err := os.ReadFile(filepath.Join(dir, profile.CACertKey))
	if err != nil {
		return nil, err
	}
	key, err := os.ReadFile(filepath.Join(dir, profile.CAPrivateKeyKey))
	if err != nil {
		return nil, err
	}
	return pki.LoadAuthority(pki.Pair{Cert: cert, Key: key})
}
