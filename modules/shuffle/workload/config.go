package workload

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/properties"
)

// The properties files in the user's ConfigMap.
const (
	CoordinatorFile = "coordinator.conf"
	ServerFile      = "server.conf"
)

// ConfigCopyLabel marks our copies of the user's ConfigMap. Its value is the file that each is for.
const ConfigCopyLabel = "keelson.io/uniffle-config"

// PortProperties are the managed properties of both roles.
func PortProperties(c *v1alpha1.RoleConfig) map[properties.Key]string {
	return map[properties.Key]string{"rss.rpc.server.port": Port(c.RPC()), "rss.jetty.http.port": Port(c.HTTP())}
}

// ConfigCopy is the user's ConfigMap with one role's managed properties merged in.
// Its name ends in a digest of its meaning: a real change gives a new copy, so
// that running pods keep the one they started with, and a reordering does not.
func ConfigCopy(rss *v1alpha1.RemoteShuffleService, prefix, file string, managed map[properties.Key]string,
	user *corev1.ConfigMap,
) (*corev1.ConfigMap, error) {
	merged, err := properties.Merge(user.Data[file], managed)
	if err != nil {
		return nil, fmt.Errorf("key %s: %w", file, err)
	}
	values, err := properties.Parse(merged)
	if err != nil {
		return nil, fmt.Errorf("key %s: %w", file, err)
	}
	data := map[string]string{}
	maps.Copy(data, user.Data)
	delete(data, CoordinatorFile)
	delete(data, ServerFile)
	name := prefix + "-conf-" + Digest(Digest(values)+Digest(data)+Digest(user.BinaryData))
	data[file] = merged
	out := &corev1.ConfigMap{ObjectMeta: Meta(rss, name), Data: data, BinaryData: user.BinaryData}
	out.Labels = map[string]string{ConfigCopyLabel: file}
	return out, nil
}

// Digest is a short hash of a value's JSON form.
func Digest[T any](value T) string {
	data, _ := json.Marshal(value) // only API types and strings come here
	return fmt.Sprintf("%.5x", sha256.Sum256(data))
}
