package nodes

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	nodeutil "k8s.io/kubernetes/pkg/util/node"
)

const defaultKubeletPort = 10250

// ResourceGetter finds a Node by name.
type ResourceGetter interface {
	Get(ctx context.Context, name string) (*corev1.Node, error)
}

// Connection says how nodes are reached.
type Connection struct {
	// Kubelet is for the kubelet's port and may carry a credential. Proxy is for every other port.
	Kubelet, Proxy http.RoundTripper
	// AllowLoopback admits loopback besides global unicast addresses.
	AllowLoopback bool
}

// checkAddress refuses addresses that no node should have. A node writes its own
// addresses, so it could point us at anything.
func (c Connection) checkAddress(ip netip.Addr) error {
	ip = ip.Unmap()
	if ip.IsGlobalUnicast() || (c.AllowLoopback && ip.IsLoopback()) {
		return nil
	}
	return apierrors.NewBadRequest(fmt.Sprintf("address %s is not allowed: it is not global unicast", ip))
}

// ResourceLocation turns an id of the form name, name:port or scheme:name:port into a URL and
// its transport. It mirrors Kubernetes' function of that name, which cannot admit loopback.
func ResourceLocation(
	ctx context.Context, getter ResourceGetter, connection Connection, id string,
) (*url.URL, http.RoundTripper, error) {
	scheme, name, portText, valid := utilnet.SplitSchemeNamePort(id)
	port, err := strconv.ParseUint(portText, 10, 16)
	validPort := portText == "" || (err == nil && port != 0)
	if !valid || !validPort {
		return nil, nil, apierrors.NewBadRequest(
			fmt.Sprintf("node id %q must be name, name:port, http:name:port or https:name:port", id))
	}
	node, err := getter.Get(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	host, err := connection.hostOf(ctx, node)
	if err != nil {
		return nil, nil, err
	}
	kubeletPort := uint64(defaultKubeletPort)
	if reported := node.Status.DaemonEndpoints.KubeletEndpoint.Port; reported > 0 {
		kubeletPort = uint64(reported)
	}
	if portText == "" || port == kubeletPort {
		address := net.JoinHostPort(host, strconv.FormatUint(kubeletPort, 10))
		return &url.URL{Scheme: "https", Host: address}, connection.Kubelet, nil
	}
	return &url.URL{Scheme: scheme, Host: net.JoinHostPort(host, portText)}, connection.Proxy, nil
}

// hostOf returns the node's preferred address, if every IP that it resolves to is allowed.
func (c Connection) hostOf(ctx context.Context, node *corev1.Node) (string, error) {
	// This is kubeadm's order, which needs no DNS.
	order := []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP, corev1.NodeHostName}
	host, err := nodeutil.GetPreferredNodeAddress(node, order)
	if err != nil {
		return "", fmt.Errorf("node %s: %w", node.Name, err)
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return "", apierrors.NewBadRequest(err.Error())
	}
	for _, ip := range ips {
		if err := c.checkAddress(ip); err != nil {
			return "", err
		}
	}
	return host, nil
}
