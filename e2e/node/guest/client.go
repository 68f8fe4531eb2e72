package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/wait"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

const bootTimeout = 5 * time.Minute

// call sends a request to the program in agent/.
func (*Guest) call(ctx context.Context, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	// The default transport would follow a proxy's variables.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("in the guest, %s %s: %s", path, body, answer)
	}
	return answer, err
}

func (g *Guest) awaitAgent(ctx context.Context) error {
	return wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, bootTimeout, true, func(ctx context.Context) (bool, error) {
		select {
		case <-g.exited:
			return false, errors.New("QEMU has exited")
		default:
		}
		_, err := g.Run(ctx, "true")
		return err == nil, nil
	})
}

// Run runs a shell script as root, and returns its output. The first command that fails ends it.
func (g *Guest) Run(ctx context.Context, script string) (string, error) {
	out, err := g.call(ctx, "/run", script)
	return string(out), err
}

// StartDevicePlugin has a device plugin offer some devices in each zone. It registers again when the kubelet restarts.
func (g *Guest) StartDevicePlugin(ctx context.Context, resource string, perZone int) error {
	query := url.Values{"resource": {resource}, "zones": {fmt.Sprint(Zones)}, "perZone": {fmt.Sprint(perZone)}}
	_, err := g.call(ctx, "/devices?"+query.Encode(), "")
	return err
}

// Allocatable asks the kubelet what it can grant.
func (g *Guest) Allocatable(ctx context.Context) (*podresources.AllocatableResourcesResponse, error) {
	encoded, err := g.call(ctx, "/allocatable", "")
	if err != nil {
		return nil, err
	}
	allocatable := &podresources.AllocatableResourcesResponse{}
	return allocatable, proto.Unmarshal(encoded, allocatable)
}
