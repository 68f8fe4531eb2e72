package sandbox

import (
	"context"
	"net/url"
	"path/filepath"

	"go.etcd.io/etcd/server/v3/embed"
)

// startEtcd listens on sockets in the private directory, where no other user can reach it.
func (s *sandbox) startEtcd(ctx context.Context) (endpoint string, _ error) {
	socket := func(name string) []url.URL {
		return []url.URL{{Scheme: "unix", Path: filepath.Join(s.ws.private, name)}}
	}
	cfg := embed.NewConfig()
	cfg.Dir = filepath.Join(s.ws.private, "etcd")
	cfg.UnsafeNoFsync = true
	cfg.ListenClientUrls = socket("client")
	cfg.AdvertiseClientUrls = socket("client")
	cfg.ListenPeerUrls = socket("peer")
	cfg.AdvertisePeerUrls = socket("peer")
	cfg.InitialCluster = cfg.InitialClusterFromName(cfg.Name)
	cfg.QuotaBackendBytes = 8 << 30
	cfg.TickMs = 20
	cfg.ElectionMs = 200
	cfg.LogLevel = "error"
	cfg.LogOutputs = []string{s.ws.log.Name()}
	etcd, err := embed.StartEtcd(cfg)
	if err != nil {
		return "", err
	}
	select {
	case <-etcd.Server.ReadyNotify():
		return cfg.ListenClientUrls[0].String(), nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
