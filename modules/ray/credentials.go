package ray

import (
	"context"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/platform/pki"
)

const maxLifetime = 7 * 24 * time.Hour

// credential is a file, and the variable that tells Ray where it is.
type credential struct {
	variable, file string
	content        []byte
}

func credentialsCommand(factory *kubeflags.Factory) *cobra.Command {
	var dir string
	var lifetime time.Duration
	cmd := &cobra.Command{
		Use: "credentials CLUSTER", Short: "Write a client certificate and the token, and print the environment that Ray's clients need",
		Example: `  eval "$(keelson ray credentials demo)"`, Args: cobra.ExactArgs(1),
	}
	flags := factory.Bind(cmd)
	cmd.Flags().StringVar(&dir, "dir", "", "directory to write to (default: ~/.keelson/ray/NAMESPACE/CLUSTER)")
	cmd.Flags().DurationVar(&lifetime, "lifetime", 12*time.Hour, "how long the certificate is valid; at most 168h")
	cmd.ValidArgsFunction = flags.Names(rayv1.GroupVersion.WithKind("RayClusterList"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if lifetime <= 0 || lifetime > maxLifetime {
			return fmt.Errorf("--lifetime must be positive and at most %.0fh, as Ray cannot revoke a certificate", maxLifetime.Hours())
		}
		c, clientErr := flags.Client()
		namespace, err := flags.Namespace()
		if clientErr != nil || err != nil {
			return errors.Join(clientErr, err)
		}
		env, files, err := credentialsFor(cmd.Context(), c, client.ObjectKey{Namespace: namespace, Name: args[0]}, lifetime)
		if err != nil {
			return err
		}
		if dir == "" {
			home, err := os.UserHomeDir()
			if err != nil {
				return err
			}
			dir = filepath.Join(home, ".keelson", "ray", namespace, args[0])
		}
		if err := save(dir, files, env); err != nil {
			return err
		}
		return kubeflags.Print(flags.Output, cmd.OutOrStdout(), env, writeExports)
	}
	return cmd
}

// credentialsFor also sets the switches that are off, so that another cluster's do not linger in a shell.
func credentialsFor(ctx context.Context, c client.Reader, key client.ObjectKey, lifetime time.Duration) (env map[string]string, files []credential, _ error) {
	cluster := &rayv1.RayCluster{}
	if err := c.Get(ctx, key, cluster); err != nil {
		return nil, nil, err
	}
	read := func(name string) (map[string][]byte, error) {
		secret := &corev1.Secret{}
		err := c.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: name}, secret)
		return secret.Data, err
	}
	env = map[string]string{utils.RAY_AUTH_MODE_ENV_VAR: string(rayv1.AuthModeDisabled), utils.RAY_USE_TLS: "0"}
	if utils.IsAuthEnabled(&cluster.Spec) || everyGroupDemandsToken(cluster) {
		env[utils.RAY_AUTH_MODE_ENV_VAR] = string(rayv1.AuthModeToken)
		token, err := readToken(cluster, read)
		if err != nil {
			return nil, nil, fmt.Errorf("read the token: %w", err)
		}
		if len(token) > 0 {
			files = append(files, credential{tokenPathEnv, "token", token})
		}
	}
	if prof, _ := storedProfile(cluster); prof.TLS != tlsKeelson {
		if prof.TLS != tlsNone {
			delete(env, utils.RAY_USE_TLS) // if there is TLS, someone else issues the certificates
		}
		return env, files, nil
	}
	data, err := read(caSecretName(cluster))
	if err != nil {
		return nil, nil, fmt.Errorf("read the CA: %w", err)
	}
	authority, err := pki.LoadAuthority(pki.Pair{Cert: data[CACertKey], Key: data[CAPrivateKeyKey]})
	if err != nil {
		return nil, nil, fmt.Errorf("secret %s: %w", caSecretName(cluster), err)
	}
	hosts, err := localHosts()
	if err != nil {
		return nil, nil, err
	}
	leaf, err := authority.IssueUntil(pkix.Name{CommonName: "ray-client"}, hosts, time.Now(), time.Now().Add(lifetime))
	env[utils.RAY_USE_TLS] = "1"
	return env, append(files, credential{utils.RAY_TLS_SERVER_CERT, "client.crt", leaf.Cert},
		credential{utils.RAY_TLS_SERVER_KEY, "client.key", leaf.Key}, credential{utils.RAY_TLS_CA_CERT, CACertKey, authority.Cert}), err
}

// readToken goes by what Ray does, which is to prefer a variable in the pod to authOptions. It is
// empty where the token is the user's own, as under Kubernetes' auth, or is in a file in the pod.
func readToken(cluster *rayv1.RayCluster, read func(secret string) (map[string][]byte, error)) ([]byte, error) {
	secret, key := tokenSecretName(cluster), utils.RAY_AUTH_TOKEN_SECRET_KEY
	variable, own := ownToken(cluster)
	switch {
	case utils.IsK8sAuthEnabled(cluster.Spec.AuthOptions) || own && variable.Name != utils.RAY_AUTH_TOKEN_ENV_VAR:
		return nil, nil
	case own && variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil:
		secret, key = variable.ValueFrom.SecretKeyRef.Name, variable.ValueFrom.SecretKeyRef.Key
	case own:
		return []byte(variable.Value), nil
	}
	data, err := read(secret)
	if err == nil && len(data[key]) == 0 {
		err = fmt.Errorf("secret %s has no key %s", secret, key)
	}
	return data[key], err
}

// localHosts are this machine's addresses. The same variables make a Ray that is started here use the certificate, and it hangs without them.
func localHosts() ([]string, error) {
	addresses, err := net.InterfaceAddrs()
	hosts := []string{"localhost"}
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok {
			hosts = append(hosts, network.IP.String())
		}
	}
	return hosts, err
}

// save writes the files, and adds their paths to env.
func save(dir string, files []credential, env map[string]string) error {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	for _, f := range files {
		if env[f.variable] = filepath.Join(dir, f.file); err == nil {
			// An existing file would keep its mode.
			_ = os.Remove(env[f.variable])
			err = os.WriteFile(env[f.variable], f.content, 0o600)
		}
	}
	return err
}

func writeExports(env map[string]string, out io.Writer) error {
	var script strings.Builder
	for _, name := range slices.Sorted(maps.Keys(env)) {
		script.WriteString("export " + name + "=" + shellescape.Quote(env[name]) + "\n")
	}
	_, err := io.WriteString(out, script.String())
	return err
}
