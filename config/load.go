package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/config/overlay"
)

// MaxSize is the largest file accepted, and the most that a ConfigMap holds.
const MaxSize = 1 << 20

// Load reads a file over the defaults in cfg. An empty path leaves them as they are.
func Load(path string, cfg *Configuration) error {
	if path == "" {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if err != nil {
		return err
	}
	if err := Parse(data, cfg); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Parse decodes a file's content over the defaults in cfg, and validates the result.
// The error names every bad field. cfg then holds the fields that could be read.
func Parse(data []byte, cfg *Configuration) error {
	document, err := onlyDocument(data)
	if err != nil {
		return err
	}
	// The file must state these two.
	cfg.APIVersion = ""
	cfg.Kind = ""
	undecoded := overlay.DecodeNode(cfg, document, nil)
	// A field that did not decode would otherwise be reported twice.
	invalid := slices.DeleteFunc(cfg.Validate(), func(later *field.Error) bool {
		return slices.ContainsFunc(undecoded, func(first *field.Error) bool {
			return strings.HasPrefix(later.Field+".", first.Field+".")
		})
	})
	return Report(append(undecoded, invalid...))
}

// Report joins field errors, one to a line. It is nil if there are none.
func Report(errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	text := []string{"invalid configuration:"}
	for _, err := range errs {
		text = append(text, err.Error())
	}
	return errors.New(strings.Join(text, "\n  "))
}

// ReadDocument returns a file's one YAML document as plain UTF-8, however it was saved.
func ReadDocument(in io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(in, MaxSize+1))
	if err != nil {
		return nil, err
	}
	document, err := onlyDocument(data)
	if err != nil {
		return nil, err
	}
	return yaml.Marshal(document)
}

func onlyDocument(data []byte) (*yaml.Node, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("larger than the limit of %d bytes", MaxSize)
	}
	var found *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && found == nil:
			return nil, errors.New("the file is empty; it needs at least apiVersion and kind")
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			return nil, err
		}
		switch root := document.Content[0]; {
		case overlay.IsNull(root):
		case found != nil:
			return nil, fmt.Errorf("line %d: a second document; the file must hold only one", root.Line)
		case root.Kind != yaml.MappingNode:
			return nil, fmt.Errorf("line %d: expected keys such as apiVersion and kind", root.Line)
		default:
			found = root
		}
	}
}
