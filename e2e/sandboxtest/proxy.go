package sandboxtest

import (
	"encoding/pem"
	"errors"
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
type APIProxy struct {
	Kubeconfig string

	mu             sync.Mutex
	deaf, expiring map[string]bool // by resource
	hooks          map[string]func()
}

// NewAPIProxy starts a proxy for the length of the test. Each wrapper sees every request.
func NewAPIProxy(t *testing.T, c *Cluster, wrappers ...func(http.Handler) http.Handler) *APIProxy {
	p := &APIProxy{Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), deaf: map[string]bool{}, expiring: map[string]bool{}, hooks: map[string]func(){}}
	target, urlErr := url.Parse(c.Config.Host)
	transport, transportErr := rest.TransportFor(c.Config)
	Must(t, errors.Join(urlErr, transportErr))
	forward := &httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, ModifyResponse: func(resp *http.Response) error {
		if resp.Request.URL.Query().Has("watch") {
			resp.Body = &watchBody{ReadCloser: resp.Body, proxy: p, resource: path.Base(resp.Request.URL.Path)}
		}
		return nil
	}}
	forward.ErrorLog = log.New(io.Discard, "", 0)
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hook, expired := p.intercept(r)
		if hook(); expired {
			w.WriteHeader(http.StatusGone)
			return
		}
		forward.ServeHTTP(w, r)
	})
	for _, wrap := range wrappers {
		handler = wrap(handler)
	}
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2, server.Config.ErrorLog = true, forward.ErrorLog
	server.StartTLS()
	t.Cleanup(server.Close)
	Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL, CertificateAuthorityData: CertificateOf(server)}},
		Contexts: map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}}, CurrentContext: "proxy",
	}, p.Kubeconfig))
	return p
}

// CertificateOf returns a test server's certificate as PEM.
func CertificateOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

// Before runs hook ahead of the next request whose method and path end so.
func (p *APIProxy) Before(method, suffix string, hook func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hooks[method+" "+suffix] = hook
}

// Deafen drops what a resource's watches say.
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
		if method, suffix, _ := strings.Cut(key, " "); r.Method == method && strings.HasSuffix(r.URL.Path, suffix) {
			delete(p.hooks, key)
			return waiting, false
		}
	}
	resource := path.Base(r.URL.Path)
	if expired = p.expiring[resource] && r.Method == http.MethodGet; expired {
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
