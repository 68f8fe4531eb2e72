package command

import (
	"context"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"al.essio.dev/pkg/shellescape"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/platform/pki"
	"github.com/keelson-io/keelson/modules/ray/profile"
)

const maxLifetime = 7 * 24 * time.Hour

type credentialsOptions struct {
	flags    *kubeflags.Flags
	dir      string
	lifetime time.Duration
}

func credentialsCommand(factory *kubeflags.Factory) *cobra.Command {
	var options credentialsOptions
	cmd := &cobra.Command{
		Use:     "credentials CLUSTER",
		Short:   "Write a client certificate and the token, and print the environment that Ray's clients need",
		Example: `  eval "$(keelson ray credentials demo)"`,
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return options.run(cmd, args[0]) },
	}
	options.flags = factory.Bind(cmd)
	cmd.Flags().StringVar(&options.dir, "dir", "", "directory to write to (default: ~/.keelson/ray/NAMESPACE/CLUSTER)")
	cmd.Flags().DurationVar(&options.lifetime, "lifetime", 12*time.Hour, "how long the certificate is valid; at most 168h")
	cmd.ValidArgsFunction = options.flags.Names(rayv1.GroupVersion.WithKind("RayClusterList"))
	return cmd
}

func (o *credentialsOptions) run(cmd *cobra.Command, name string) error {
	if o.lifetime <= 0 || o.lifetime > maxLifetime {
		return fmt.Errorf("--lifetime must be positive and at most %.0fh, as Ray cannot revoke a certificate", maxLifetime.Hours())
	}
	c, cluster, err := getCluster(cmd.Context(), o.flags, name)
	if err != nil {
		return err
	}
	read := func(secretName string) (map[string][]byte, error) {
		secret := &corev1.Secret{}
		err := c.Get(cmd.Context(), client.ObjectKey{Namespace: cluster.Namespace, Name: secretName}, secret)
		return secret.Data, err
	}
	creds := &credentials{env: map[string]string{}}
	if err := creds.addToken(cluster, read); err != nil {
		return err
	}
	if err := creds.addTLS(cluster, read, o.lifetime); err != nil {
		return err
	}
	dir, err := o.directory(cluster)
	if err != nil {
		return err
	}
	if err := creds.save(dir); err != nil {
		return err
	}
	return kubeflags.Print(o.flags.Output, cmd.OutOrStdout(), creds.env, writeExports)
}

// getCluster connects as the flags say, and reads a cluster in the namespace that they name.
func getCluster(ctx context.Context, flags *kubeflags.Flags, name string) (client.Client, *rayv1.RayCluster, error) {
	c, err := flags.Client()
	if err != nil {
		return nil, nil, err
	}
	namespace, err := flags.Namespace()
	if err != nil {
		return nil, nil, err
	}
	cluster := &rayv1.RayCluster{}
	return c, cluster, c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, cluster)
}

func (o *credentialsOptions) directory(cluster *rayv1.RayCluster) (string, error) {
	if o.dir != "" {
		return filepath.Abs(o.dir)
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	return filepath.Abs(filepath.Join(home, ".keelson", "ray", cluster.Namespace, cluster.Name))
}

// secretReader returns the data of a Secret in the cluster's namespace.
type secretReader func(name string) (map[string][]byte, error)

// credentials are what a client of one cluster needs. env also switches off what the cluster does not use, so that
// the settings for another cluster do not linger in a shell.
type credentials struct {
	env   map[string]string
	files []credentialFile
}

type credentialFile struct {
	// variable tells Ray where the file is.
	variable string
	name     string
	content  []byte
}

func (c *credentials) addToken(cluster *rayv1.RayCluster, read secretReader) error {
	if !utils.IsAuthEnabled(&cluster.Spec) && !profile.EveryGroupSetsTokenMode(cluster) {
		c.env[utils.RAY_AUTH_MODE_ENV_VAR] = string(rayv1.AuthModeDisabled)
		return nil
	}
	c.env[utils.RAY_AUTH_MODE_ENV_VAR] = string(rayv1.AuthModeToken)
	token, err := readToken(cluster, read)
	if err != nil {
		return fmt.Errorf("read the token: %w", err)
	}
	if len(token) > 0 {
		c.files = append(c.files, credentialFile{variable: profile.TokenPathEnv, name: "token", content: token})
	}
	return nil
}

// readToken prefers a variable of the Ray container to spec.authOptions, as Ray does. It returns no token if each
// user has their own, as under Kubernetes auth, or if the token is in a file in the pod.
func readToken(cluster *rayv1.RayCluster, read secretReader) ([]byte, error) {
	variable, hasOwnToken := profile.OwnToken(cluster)
	switch {
	case utils.IsK8sAuthEnabled(cluster.Spec.AuthOptions):
		return nil, nil
	case !hasOwnToken:
		return readKey(read, profile.TokenSecretName(cluster), utils.RAY_AUTH_TOKEN_SECRET_KEY)
	case variable.Name != utils.RAY_AUTH_TOKEN_ENV_VAR:
		return nil, nil
	case variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil:
		return readKey(read, variable.ValueFrom.SecretKeyRef.Name, variable.ValueFrom.SecretKeyRef.Key)
	default:
		return []byte(variable.Value), nil
	}
}

func readKey(read secretReader, secret, key string) ([]byte, error) {
	data, err := read(secret)
	if err != nil {
		return nil, err
	}
	if len(data[key]) == 0 {
		return nil, fmt.Errorf("secret %s has no key %s", secret, key)
	}
	return data[key], nil
}

func (c *credentials) addTLS(cluster *rayv1.RayCluster, read secretReader, lifetime time.Duration) error {
	prof, _ := profile.Stored(cluster)
	if prof.TLS == profile.TLSNone {
		c.env[utils.RAY_USE_TLS] = "0"
		return nil
	}
	if prof.TLS != profile.TLSKeelson {
		// If the cluster has TLS, someone else issues its certificates, so the user's own settings must stay.
		return nil
	}
	secret := profile.CASecretName(cluster)
	data, err := read(secret)
	if err != nil {
		return fmt.Errorf("read the CA: %w", err)
	}
	ca, err := pki.LoadAuthority(pki.Pair{Cert: data[profile.CACertKey], Key: data[profile.CAPrivateKeyKey]})
	if err != nil {
		return fmt.Errorf("secret %s: %w", secret, err)
	}
	hosts, err := localHosts()
	if err != nil {
		return err
	}
	now := time.Now()
	leaf, err := ca.IssueUntil(pkix.Name{CommonName: "ray-client"}, hosts, now, now.Add(lifetime))
	if err != nil {
		return err
	}
	c.env[utils.RAY_USE_TLS] = "1"
	c.files = append(c.files,
		credentialFile{variable: utils.RAY_TLS_SERVER_CERT, name: "client.crt", content: leaf.Cert},
		credentialFile{variable: utils.RAY_TLS_SERVER_KEY, name: "client.key", content: leaf.Key},
		credentialFile{variable: utils.RAY_TLS_CA_CERT, name: profile.CACertKey, content: ca.Cert},
	)
	return nil
}

// localHosts returns this machine's addresses. A Ray that is started in the same shell uses the client certificate
// as its own, and hangs unless the certificate names them.
func localHosts() ([]string, error) {
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	hosts := []string{"localhost"}
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok {
			hosts = append(hosts, network.IP.String())
		}
	}
	return hosts, nil
}

// save writes the files, and adds their paths to the environment.
func (c *credentials) save(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, file := range c.files {
		path := filepath.Join(dir, file.name)
		// WriteFile would keep the mode of an existing file.
		_ = os.Remove(path)
		if err := os.WriteFile(path, file.content, 0o600); err != nil {
			return err
		}
		c.env[file.variable] = path
	}
	return nil
}

func writeExports(env map[string]string, out io.Writer) error {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if _, err := fmt.Fprintf(out, "export %s=%s\n", name, shellescape.Quote(env[name])); err != nil {
			return err
		}
	}
	return nil
}
