package sandbox

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// EffectiveConfig has the keelson binary check a configuration and fill in its defaults, since only it knows
// its modules. It reads the file at path, or else content if that is not nil, or else gives the defaults.
func EffectiveConfig(ctx context.Context, binary, path string, content []byte) (*unstructured.Unstructured, error) {
	if path == "" && content != nil {
		path = "/dev/stdin"
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, binary, "config", "print", "--config", path)
	cmd.Stdin = bytes.NewReader(content)
	cmd.Stderr = &stderr
	printed, err := cmd.Output()
	if err != nil && stderr.Len() > 0 {
		return nil, errors.New(strings.TrimSpace(strings.TrimPrefix(stderr.String(), "keelson:")))
	}
	if err != nil {
		return nil, err
	}
	cfg := &unstructured.Unstructured{}
	return cfg, yaml.Unmarshal(printed, cfg)
}
