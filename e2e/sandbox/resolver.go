package sandbox

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
)

// resolver does for webhooks what a Service and kube-proxy would. It resolves
// nothing else, so the API server dials only loopback.
type resolver struct {
	dir     string
	service func(namespace, name string, port int32) error
}

func (r *resolver) ResolveEndpoint(namespace, name string, port int32) (*url.URL, error) {
	if err := r.service(namespace, name, port); err != nil {
		return nil, err
	}
	replicas, _ := filepath.Glob(filepath.Join(r.dir, "*"))
	rand.Shuffle(len(replicas), func(i, j int) { replicas[i], replicas[j] = replicas[j], replicas[i] })
	for _, replica := range replicas {
		if address, err := os.ReadFile(replica); err == nil && len(address) > 0 {
			return &url.URL{Scheme: "https", Host: string(address)}, nil
		}
	}
	return nil, fmt.Errorf("no endpoints available for service %q", name)
}
