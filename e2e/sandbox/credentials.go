package sandbox

import (
	"crypto/x509/pkix"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/modules/platform/pki"
)

// credentials is the cluster's CA, and the API server's address.
type credentials struct {
	authority *pki.Authority
	host      string
}

// writeServerFiles makes the API server's keys, and returns the flags that name them.
func (c *credentials) writeServerFiles(dir string) (flags []string, err error) {
	c.authority, err = pki.NewAuthority("keelson-sandbox", time.Now())
	if err != nil {
		return nil, err
	}
	serving, err := c.authority.Issue(pkix.Name{CommonName: "kube-apiserver"}, []string{"127.0.0.1", "localhost", knobs.ServiceAddress}, time.Now())
	if err != nil {
		return nil, err
	}
	admin, err := c.client("kube-apiserver")
	if err != nil {
		return nil, err
	}
	tokenKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	for flag, content := range map[string][]byte{
		"client-ca-file":                   c.authority.Cert,
		"tls-cert-file":                    serving.Cert,
		"tls-private-key-file":             serving.Key,
		"kubelet-client-certificate":       admin.CertData,
		"kubelet-client-key":               admin.KeyData,
		"service-account-key-file":         tokenKey,
		"service-account-signing-key-file": tokenKey,
	} {
		path := filepath.Join(dir, flag)
		if err := os.WriteFile(path, content, 0o600); err != nil {
			return nil, err
		}
		flags = append(flags, "--"+flag+"="+path)
	}
	return flags, nil
}

// client returns the configuration of a user with the given name and every permission.
func (c *credentials) client(name string) (*rest.Config, error) {
	subject := pkix.Name{CommonName: name, Organization: []string{user.SystemPrivilegedGroup}}
	pair, err := c.authority.Issue(subject, nil, time.Now())
	if err != nil {
		return nil, err
	}
	return &rest.Config{
		Host:            c.host,
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
		TLSClientConfig: rest.TLSClientConfig{CAData: c.authority.Cert, CertData: pair.Cert, KeyData: pair.Key},
	}, nil
}

// writeKubeconfig renames the file into place, so that whoever waits for it reads all of it.
func writeKubeconfig(path string, cfg *rest.Config) error {
	const name = "keelson-sandbox"
	account := &clientcmdapi.AuthInfo{ClientCertificateData: cfg.CertData, ClientKeyData: cfg.KeyData, Token: cfg.BearerToken}
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: cfg.Host, CertificateAuthorityData: cfg.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: account},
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
