package sandbox

import (
	"crypto/x509/pkix"
	"errors"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"github.com/keelson-io/keelson/modules/platform/pki"
)

// credentials is the cluster's CA, and the address that it vouches for.
type credentials struct {
	authority *pki.Authority
	host      string
}

// writeServerFiles makes the API server's keys, and returns the flags that name them.
func (c *credentials) writeServerFiles(dir string) (flags []string, err error) {
	if c.authority, err = pki.NewAuthority("keelson-sandbox", time.Now()); err != nil {
		return nil, err
	}
	serving, servingErr := c.authority.Issue(pkix.Name{CommonName: "kube-apiserver"}, []string{"127.0.0.1", "localhost"}, time.Now())
	tokenKey, keyErr := keyutil.MakeEllipticPrivateKeyPEM()
	err = errors.Join(servingErr, keyErr)
	for flag, content := range map[string][]byte{
		"client-ca-file": c.authority.Cert, "tls-cert-file": serving.Cert, "tls-private-key-file": serving.Key,
		"service-account-key-file": tokenKey, "service-account-signing-key-file": tokenKey,
	} {
		path := filepath.Join(dir, flag)
		flags, err = append(flags, "--"+flag+"="+path), errors.Join(err, os.WriteFile(path, content, 0o600))
	}
	return flags, err
}

// client has every right, under the given name.
func (c *credentials) client(name string) (*rest.Config, error) {
	pair, err := c.authority.Issue(pkix.Name{CommonName: name, Organization: []string{user.SystemPrivilegedGroup}}, nil, time.Now())
	return &rest.Config{
		Host: c.host, QPS: -1, WarningHandler: rest.NoWarnings{},
		TLSClientConfig: rest.TLSClientConfig{CAData: c.authority.Cert, CertData: pair.Cert, KeyData: pair.Key},
	}, err
}

// writeKubeconfig renames the file into place, so that whoever waits for it reads all of it.
func writeKubeconfig(path string, cfg *rest.Config) error {
	const name = "keelson-sandbox"
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: cfg.Host, CertificateAuthorityData: cfg.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: cfg.CertData, ClientKeyData: cfg.KeyData, Token: cfg.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
