package nodes

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Health is what a probe found.
type Health int

const (
	// NotProbed is the zero value. Probe never returns it.
	NotProbed Health = iota
	// Unknown means that the probe itself is not set up right, and says nothing of the kubelet.
	Unknown
	// Healthy means that the kubelet answered 200.
	Healthy
	// Unhealthy means that the kubelet gave no answer, or a 5xx.
	Unhealthy
)

// Prober asks kubelets for /healthz.
type Prober struct {
	nodes      ResourceGetter
	connection Connection
	timeout    time.Duration
}

// NewProber takes the TLS settings to verify kubelets with. They must hold no client certificate.
func NewProber(nodes ResourceGetter, verify *tls.Config, timeout time.Duration, allowLoopback bool) *Prober {
	connection := Connection{AllowLoopback: allowLoopback}
	// A name can resolve differently after it was checked, so the dialled address is checked too.
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		dialled, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return connection.checkAddress(dialled.Addr())
	}}
	connection.Kubelet = &http.Transport{
		DialContext:            dialer.DialContext,
		TLSClientConfig:        verify,
		DisableKeepAlives:      true,
		MaxResponseHeaderBytes: 16 << 10,
	}
	return &Prober{nodes: nodes, connection: connection, timeout: timeout}
}

// Probe sends token to the node's kubelet, which could replay it: it must carry no
// permission except nodes/healthz. The probe follows no redirect and reads no body.
func (p *Prober) Probe(ctx context.Context, name, token string) (Health, error) {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	location, transport, err := ResourceLocation(ctx, p.nodes, p.connection, name)
	if err != nil {
		return Unknown, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, location.JoinPath("healthz").String(), nil)
	if err != nil {
		return Unknown, err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := transport.RoundTrip(req)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	addressRefused := apierrors.IsBadRequest(err)
	if untrusted || addressRefused {
		return Unknown, err
	}
	if err != nil {
		return Unhealthy, err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusOK:
		return Healthy, nil
	case resp.StatusCode >= http.StatusInternalServerError:
		return Unhealthy, fmt.Errorf("HTTP status %d", resp.StatusCode)
	default:
		return Unknown, fmt.Errorf("HTTP status %d", resp.StatusCode)
	}
}
