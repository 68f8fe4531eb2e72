package sandboxtest

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// APIProxy stands between a daemon and the API server, to open the gaps in which races happen.
// It forwards requests as the administrator.
type APIProxy struct {
	// Kubeconfig is the file to pass to the daemon.
	Kubeconfig string

	mu             sync.Mutex
	deaf, expiring map[string]bool // by resource
	hooks          map[string]func()
}

// NewAPIProxy starts a proxy for the length of the test. Each wrapper sees every request.
func NewAPIProxy(t *testing.T, c *Cluster, wrappers ...func(http.Handler) http.Handler) *APIProxy {
	p := &APIProxy{
		Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"),
		deaf:       map[string]bool{},
		expiring:   map[string]bool{},
		hooks:      map[string]func(){},
	}
	handler := p.forwardTo(t, c.Config)
	for _, wrap := range wrappers {
		handler = wrap(handler)
	}
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = true
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	cluster := &clientcmdapi.Cluster{Server: server.URL, CertificateAuthorityData: CertificateOf(server)}
	Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": cluster},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}},
		CurrentContext: "proxy",
	}, p.Kubeconfig))
	return p
}

func (p *APIProxy) forwardTo(t *testing.T, apiServer *rest.Config) http.Handler {
	target, err := url.Parse(apiServer.Host)
	Must(t, err)
	transport, err := rest.TransportFor(apiServer)
	Must(t, err)
	forward := &httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ModifyResponse: func(resp *http.Response) error {
			if resp.Request.URL.Query().Has("watch") {
				resp.Body = &watchBody{ReadCloser: resp.Body, proxy: p, resource: path.Base(resp.Request.URL.Path)}
			}
			return nil
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hook, expired := p.intercept(r)
		hook()
		if expired {
			w.WriteHeader(http.StatusGone)
			return
		}
		forward.ServeHTTP(w, r)
	})
}

// CertificateOf returns a test server's certificate as PEM.
func CertificateOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

// Before runs hook ahead of the next request with that method whose path ends in suffix.
func (p *APIProxy) Before(method, suffix string, hook func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hooks[method+" "+suffix] = hook
}

// Deafen drops the events of a resource's watches.
func (p *APIProxy) Deafen(resource string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deaf[resource] = true
}

// Expire cuts the resource's watch at its next event, and makes the client list again.
func (p *APIProxy) Expire(resource string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expiring[resource] = true
}

// intercept returns the hook that is due, and whether to answer that the version has expired.
func (p *APIProxy) intercept(r *http.Request) (hook func(), expired bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, waiting := range p.hooks {
		method, suffix, _ := strings.Cut(key, " ")
		if r.Method == method && strings.HasSuffix(r.URL.Path, suffix) {
			delete(p.hooks, key)
			return waiting, false
		}
	}
	resource := path.Base(r.URL.Path)
	expired = p.expiring[resource] && r.Method == http.MethodGet
	if expired {
		delete(p.expiring, resource)
		delete(p.deaf, resource)
	}
	return func() {}, expired
}

type watchBody struct {
	io.ReadCloser
	proxy    *APIProxy
	resource string
}

func (b *watchBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	b.proxy.mu.Lock()
	defer b.proxy.mu.Unlock()
	switch {
	case b.proxy.expiring[b.resource]:
		return 0, io.EOF
	case b.proxy.deaf[b.resource]:
		return 0, err
	default:
		return n, err
	}
}
