package standin

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
)

// StartApp starts an app through a coordinator or on a server, and names the server that holds it.
func StartApp(ctx context.Context, via *corev1.Pod, id string) (server string, _ error) {
	return call(ctx, http.MethodPut, via, appPath(id, nil))
}

// StartWideApp starts an app as Spark does. A coordinator assigns it every server that takes work, and it registers with
// them one after another. It waits for a frozen server for at most timeout, and stops at that or at one that is dead.
func StartWideApp(ctx context.Context, coordinator *corev1.Pod, id string, timeout time.Duration) error {
	_, err := call(ctx, http.MethodPut, coordinator, appPath(id, url.Values{"timeout": {timeout.String()}}))
	return err
}

// EndShuffles drops an app's data, and leaves it running.
func EndShuffles(ctx context.Context, via *corev1.Pod, id string) error {
	_, err := call(ctx, http.MethodDelete, via, appPath(id, url.Values{"only": {"shuffles"}}))
	return err
}

// EndApp ends an app, through any Uniffle pod of its namespace.
func EndApp(ctx context.Context, via *corev1.Pod, id string) error {
	_, err := call(ctx, http.MethodDelete, via, appPath(id, nil))
	return err
}

// CheckKnobs is nil once the pod's stand-in goes by the pod's knobs.PodState.
func CheckKnobs(ctx context.Context, pod *corev1.Pod) error {
	state, err := call(ctx, http.MethodGet, pod, "/sandbox/state")
	if err == nil && state != pod.Annotations[knobs.PodState] {
		err = fmt.Errorf("the state of %s is still %q", pod.Name, state)
	}
	return err
}

func appPath(id string, query url.Values) string {
	return "/sandbox/apps/" + url.PathEscape(id) + "?" + query.Encode()
}

func call(ctx context.Context, method string, pod *corev1.Pod, path string) (string, error) {
	ip, err := netip.ParseAddr(pod.Status.PodIP)
	if err != nil || !ip.IsLoopback() {
		return "", fmt.Errorf("pod %s has no loopback address", pod.Name)
	}
	// The second port of either role is its HTTP port.
	address := netip.AddrPortFrom(ip, uint16(pod.Spec.Containers[0].Ports[1].ContainerPort))
	req, err := http.NewRequestWithContext(ctx, method, "http://"+address.String()+path, nil)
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
