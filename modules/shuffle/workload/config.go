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

// Settings are keelson's properties for one role.
type Settings struct {
	File string
	// Managed replace the user's values. Defaults apply only where the user has none.
	Managed, Defaults map[properties.Key]string
}

// ConfigCopy is the user's ConfigMap with one role's settings merged in.
// Its name ends in a digest of its meaning: a real change gives a new copy, so
// that running pods keep the one they started with, and a reordering does not.
func ConfigCopy(rss *v1alpha1.RemoteShuffleService, prefix string, settings Settings, user *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	values, err := properties.Parse(user.Data[settings.File])
	if err != nil {
		return nil, fmt.Errorf("key %s: %w", settings.File, err)
	}
	ours := maps.Clone(settings.Managed)
	for key, value := range settings.Defaults {
		if _, set := properties.Lookup(values, key); !set {
			ours[key] = value
		}
	}
	merged, err := properties.Merge(user.Data[settings.File], ours)
	if err != nil {
		return nil, fmt.Errorf("key %s: %w", settings.File, err)
	}
	data := map[string]string{}
	maps.Copy(data, user.Data)
	delete(data, CoordinatorFile)
	delete(data, ServerFile)

	// The defaults stay out of the name, so that a release of keelson can change them without restarting pods.
	maps.Copy(values, settings.Managed)
	name := prefix + "-conf-" + Digest(Digest(values)+Digest(data)+Digest(user.BinaryData))
	data[settings.File] = merged
	out := &corev1.ConfigMap{ObjectMeta: Meta(rss, name), Data: data, BinaryData: user.BinaryData}
	out.Labels = map[string]string{ConfigCopyLabel: settings.File}
	return out, nil
}

// Digest is a short hash of a value's JSON form.
func Digest[T any](value T) string {
	data, _ := json.Marshal(value) // only API types and strings come here
	return fmt.Sprintf("%.5x", sha256.Sum256(data))
}
