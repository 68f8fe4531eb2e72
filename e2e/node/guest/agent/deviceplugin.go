package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"path"
	"time"

	"google.golang.org/grpc"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

// devicePlugin offers devices that have a NUMA zone, and do not exist.
type devicePlugin struct {
	pluginapi.UnimplementedDevicePluginServer
	resource string
	socket   string
	devices  []*pluginapi.Device
	failures chan os.Signal
}

func newDevicePlugin(resource string, zones, perZone int) *devicePlugin {
	p := &devicePlugin{resource: resource, socket: pluginapi.DevicePluginPath + path.Base(resource) + ".sock"}
	p.failures = make(chan os.Signal, 1)
	for i := range zones * perZone {
		p.devices = append(p.devices, &pluginapi.Device{
			ID:       fmt.Sprint("device-", i),
			Health:   pluginapi.Healthy,
			Topology: &pluginapi.TopologyInfo{Nodes: []*pluginapi.NUMANode{{ID: int64(i / perZone)}}},
		})
	}
	return p
}

const pollPeriod = 500 * time.Millisecond

// keepRegistered never returns.
func (p *devicePlugin) keepRegistered() {
	for range time.Tick(pollPeriod) {
		if err := p.serve(context.Background()); err != nil {
			log.Printf("the plugin of %s: %v", p.resource, err)
		}
	}
}

// serve returns when the plugin's socket is gone, which is how a kubelet that starts says so.
func (p *devicePlugin) serve(ctx context.Context) error {
	// A plugin that was killed leaves its socket behind.
	_ = os.Remove(p.socket)
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", p.socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	defer server.Stop()
	pluginapi.RegisterDevicePluginServer(server, p)
	go func() { _ = server.Serve(listener) }()

	conn, err := dial(pluginapi.KubeletSocket)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = pluginapi.NewRegistrationClient(conn).Register(ctx, &pluginapi.RegisterRequest{
		Version:      pluginapi.Version,
		Endpoint:     path.Base(p.socket),
		ResourceName: p.resource,
	})
	for err == nil {
		time.Sleep(pollPeriod)
		_, err = os.Stat(p.socket)
	}
	return err
}

func (*devicePlugin) GetDevicePluginOptions(context.Context, *pluginapi.Empty) (*pluginapi.DevicePluginOptions, error) {
	return &pluginapi.DevicePluginOptions{}, nil
}

func (p *devicePlugin) ListAndWatch(_ *pluginapi.Empty, stream pluginapi.DevicePlugin_ListAndWatchServer) error {
	for {
		if err := stream.Send(&pluginapi.ListAndWatchResponse{Devices: p.devices}); err != nil {
			return err
		}
		select {
		case <-p.failures:
			p.devices[0].Health = pluginapi.Unhealthy
		case <-stream.Context().Done():
			return nil
		}
	}
}

func (*devicePlugin) Allocate(_ context.Context, request *pluginapi.AllocateRequest) (*pluginapi.AllocateResponse, error) {
	response := &pluginapi.AllocateResponse{}
	for range request.ContainerRequests {
		response.ContainerResponses = append(response.ContainerResponses, &pluginapi.ContainerAllocateResponse{})
	}
	return response, nil
}
