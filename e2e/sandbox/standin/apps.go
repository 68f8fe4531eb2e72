package standin

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// StartApp starts an app through a coordinator or on a server, and names the server that holds it.
func StartApp(ctx context.Context, via *corev1.Pod, id string) (server string, _ error) {
	return call(ctx, http.MethodPut, via, id)
}

// EndApp ends an app, through any Uniffle pod of its namespace.
func EndApp(ctx context.Context, via *corev1.Pod, id string) error {
	_, err := call(ctx, http.MethodDelete, via, id)
	return err
}

func call(ctx context.Context, method string, pod *corev1.Pod, id string) (string, error) {
	ip, err := netip.ParseAddr(pod.Status.PodIP)
	if err != nil || !ip.IsLoopback() {
		return "", fmt.Errorf("pod %s has no loopback address", pod.Name)
	}
	// The second port of either role is its HTTP port.
	address := netip.AddrPortFrom(ip, uint16(pod.Spec.Containers[0].Ports[1].ContainerPort))
	req, err := http.NewRequestWithContext(ctx, method, "http://"+address.String()+"/sandbox/apps/"+url.PathEscape(id), nil)
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", pod.Name, body)
	}
	return strings.TrimSpace(string(body)), err
}
