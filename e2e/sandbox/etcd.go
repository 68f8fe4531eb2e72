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
	cfg.Dir, cfg.UnsafeNoFsync = filepath.Join(s.ws.private, "etcd"), true
	cfg.ListenClientUrls, cfg.AdvertiseClientUrls = socket("client"), socket("client")
	cfg.ListenPeerUrls, cfg.AdvertisePeerUrls = socket("peer"), socket("peer")
	cfg.InitialCluster = cfg.InitialClusterFromName(cfg.Name)
	cfg.QuotaBackendBytes = 8 << 30
	cfg.TickMs, cfg.ElectionMs = 20, 200
	cfg.LogLevel, cfg.LogOutputs = "error", []string{s.ws.log.Name()}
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
