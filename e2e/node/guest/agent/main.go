// Command agent runs inside the test's guest, and does there what package guest asks of it.
// It trusts every caller, as only the test's own network namespace can reach the guest.
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

func main() {
	// In a pod, it is "agent RESOURCE": only a device plugin, of which SIGUSR1 fails a device.
	if len(os.Args) == 2 {
		plugin := newDevicePlugin(os.Args[1], 2, 1)
		signal.Notify(plugin.failures, syscall.SIGUSR1)
		plugin.keepRegistered()
	}
	mux := http.NewServeMux()
	mux.Handle("POST /run", handler(run))
	mux.Handle("POST /clock", handler(setClock))
	mux.Handle("POST /devices", handler(startDevicePlugin))
	mux.Handle("POST /allocatable", handler(allocatable))
	log.Fatal(http.ListenAndServe(":80", mux))
}

type handler func(*http.Request) ([]byte, error)

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer, err := h(r)
	if err != nil {
		http.Error(w, fmt.Sprintf("%v\n%s", err, answer), http.StatusInternalServerError)
		return
	}
	_, _ = w.Write(answer)
}

func run(r *http.Request) ([]byte, error) {
	script, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	return exec.CommandContext(r.Context(), "sh", "-ec", string(script)).CombinedOutput()
}

func setClock(r *http.Request) ([]byte, error) {
	text, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	now, err := time.Parse(time.RFC3339Nano, string(text))
	if err != nil {
		return nil, err
	}
	return nil, syscall.Settimeofday(new(syscall.NsecToTimeval(now.UnixNano())))
}

func startDevicePlugin(r *http.Request) ([]byte, error) {
	zones, zonesErr := strconv.Atoi(r.FormValue("zones"))
	perZone, perZoneErr := strconv.Atoi(r.FormValue("perZone"))
	if err := errors.Join(zonesErr, perZoneErr); err != nil {
		return nil, err
	}
	go newDevicePlugin(r.FormValue("resource"), zones, perZone).keepRegistered()
	return nil, nil
}

func dial(socket string) (*grpc.ClientConn, error) {
	return grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
}

func allocatable(r *http.Request) ([]byte, error) {
	conn, err := dial("/var/lib/kubelet/pod-resources/kubelet.sock")
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	kubelet := podresources.NewPodResourcesListerClient(conn)
	answer, err := kubelet.GetAllocatableResources(r.Context(), &podresources.AllocatableResourcesRequest{})
	if err != nil {
		return nil, err
	}
	return proto.Marshal(answer)
}
