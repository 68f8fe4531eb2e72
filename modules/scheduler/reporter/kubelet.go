package reporter

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
	nodeutil "k8s.io/kubernetes/pkg/util/node"

	"github.com/keelson-io/keelson/modules/scheduler/reporter/checkpoint"
	"github.com/keelson-io/keelson/modules/scheduler/reporter/compose"
)

// socketFile is in the kubelet's directory. Each kubelet that starts makes it anew.
const socketFile = "pod-resources/kubelet.sock"

// maxAnswer bounds an answer of the pod-resources service. It is the kubelet's own bound.
const maxAnswer = 16 << 20

func checkpointFiles() []string {
	return []string{checkpoint.CPUFile, checkpoint.MemoryFile, checkpoint.DeviceFile}
}

// kubeletDir is the path of the kubelet's directory.
type kubeletDir string

// stamp changes whenever one of the files does. Looking at four files is cheaper
// than following them with inotify, which would also wake for every other file there.
func (dir kubeletDir) stamp(files ...string) (stamp string) {
	for _, file := range files {
		if info, err := os.Stat(filepath.Join(string(dir), file)); err == nil {
			stamp += fmt.Sprint(file, info.ModTime().UnixNano(), info.Size(), ";")
		}
	}
	return stamp
}

// connect is for one reading. A connection that we kept would back off for minutes after the kubelet had been down.
func (dir kubeletDir) connect() (*grpc.ClientConn, error) {
	return grpc.NewClient("unix:"+filepath.Join(string(dir), socketFile),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswer)))
}

// countDevices returns 0 if the kubelet does not answer. The full reading that follows says why.
func (dir kubeletDir) countDevices(ctx context.Context) int {
	conn, err := dir.connect()
	if err != nil {
		return 0
	}
	defer conn.Close()
	allocatable, _ := podresources.NewPodResourcesListerClient(conn).GetAllocatableResources(ctx, &podresources.AllocatableResourcesRequest{})
	return countDevices(allocatable)
}

func countDevices(allocatable *podresources.AllocatableResourcesResponse) (count int) {
	for _, devices := range allocatable.GetDevices() {
		count += len(devices.DeviceIds)
	}
	return count
}

// observe fills in what the kubelet has granted, and what it can grant.
func (dir kubeletDir) observe(ctx context.Context, o *compose.Observation) error {
	conn, err := dir.connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	kubelet := podresources.NewPodResourcesListerClient(conn)

	before, _ := dir.readCheckpoints()
	o.Allocatable, err = kubelet.GetAllocatableResources(ctx, &podresources.AllocatableResourcesRequest{})
	if err != nil {
		return fmt.Errorf("ask the kubelet what it can grant: %w", err)
	}
	list, err := kubelet.List(ctx, &podresources.ListPodResourcesRequest{})
	if err != nil {
		return fmt.Errorf("ask the kubelet for its pods: %w", err)
	}
	o.Listed = list.PodResources
	files, err := dir.readCheckpoints()
	if !maps.EqualFunc(before, files, bytes.Equal) {
		return fmt.Errorf("%w: it has just written a checkpoint", compose.ErrUnsettled)
	}
	o.CheckpointErr = err
	if err == nil {
		o.Checkpoints, o.CheckpointErr = checkpoint.Parse(files)
	}
	return nil
}

// readCheckpoints leaves out a file that does not exist.
func (dir kubeletDir) readCheckpoints() (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, name := range checkpointFiles() {
		file, err := os.Open(filepath.Join(string(dir), name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		files[name], err = io.ReadAll(io.LimitReader(file, checkpoint.MaxSize+1))
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// readKubeletConfig asks the node's own kubelet, with the reporter's credentials.
func readKubeletConfig(ctx context.Context, credentials *rest.Config, node *corev1.Node) (compose.KubeletConfig, error) {
	var answer struct{ KubeletConfig compose.KubeletConfig }
	address, err := nodeutil.GetPreferredNodeAddress(node, []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP})
	if err != nil {
		return answer.KubeletConfig, err
	}
	cfg := rest.CopyConfig(credentials)
	cfg.Host = "https://" + net.JoinHostPort(address, strconv.Itoa(int(node.Status.DaemonEndpoints.KubeletEndpoint.Port)))
	cfg.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	// By default a kubelet signs its own certificate. The request does not leave this machine, whose kubelet made the token.
	cfg.CAFile = ""
	cfg.CAData = nil
	cfg.Insecure = true
	cfg.Proxy = noProxy
	kubelet, err := rest.UnversionedRESTClientFor(cfg)
	if err != nil {
		return answer.KubeletConfig, err
	}
	body, err := kubelet.Get().AbsPath("/configz").DoRaw(ctx)
	if err != nil {
		return answer.KubeletConfig, fmt.Errorf("read %s/configz: %w", cfg.Host, err)
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return answer.KubeletConfig, fmt.Errorf("read %s/configz: %w", cfg.Host, err)
	}
	if answer.KubeletConfig.TopologyManagerPolicy == "" {
		return answer.KubeletConfig, fmt.Errorf("%s/configz names no topologyManagerPolicy", cfg.Host)
	}
	return answer.KubeletConfig, nil
}

func noProxy(*http.Request) (*url.URL, error) { return nil, nil }
