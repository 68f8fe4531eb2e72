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
	return readFile(path, func(data []byte) error { return Parse(data, cfg) })
}

// Check is Load for a file that may also hold the chart's values, which have the configuration under the key "config".
func Check(path string, cfg *Configuration) error {
	return readFile(path, func(data []byte) error {
		document, err := onlyDocument(data)
		if err != nil {
			return err
		}
		var values struct {
			Kind   string    `yaml:"kind"`
			Config yaml.Node `yaml:"config"`
		}
		if document.Decode(&values) != nil || values.Kind != "" || values.Config.IsZero() {
			return Parse(data, cfg)
		}
		// The chart adds apiVersion and kind, and the defaults have them.
		errs := decodeAndValidate(&values.Config, cfg)
		for _, err := range errs {
			err.Field = "config." + err.Field
		}
		return Report(errs)
	})
}

func readFile(path string, parse func([]byte) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if err != nil {
		return err
	}
	if err := parse(data); err != nil {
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
	return Report(decodeAndValidate(document, cfg))
}

func decodeAndValidate(document *yaml.Node, cfg *Configuration) field.ErrorList {
	undecoded := overlay.DecodeNode(cfg, document, nil)
	// A field that did not decode would otherwise be reported twice.
	invalid := slices.DeleteFunc(cfg.Validate(), func(later *field.Error) bool {
		return slices.ContainsFunc(undecoded, func(first *field.Error) bool {
			return strings.HasPrefix(later.Field+".", first.Field+".")
		})
	})
	return append(undecoded, invalid...)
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

// ReadDocuments is ReadDocument for a file that may have several.
func ReadDocuments(in io.Reader) (all [][]byte, _ error) {
	data, err := io.ReadAll(io.LimitReader(in, MaxSize+1))
	if err != nil {
		return nil, err
	}
	parsed, err := documents(data)
	for _, document := range parsed {
		text, marshalErr := yaml.Marshal(document)
		err = errors.Join(err, marshalErr)
		all = append(all, text)
	}
	return all, err
}

func onlyDocument(data []byte) (*yaml.Node, error) {
	all, err := documents(data)
	switch {
	case err != nil:
		return nil, err
	case len(all) == 0:
		return nil, errors.New("the file is empty; it needs at least apiVersion and kind")
	case len(all) > 1:
		return nil, fmt.Errorf("line %d: a second document; the file must hold only one", all[1].Line)
	default:
		return all[0], nil
	}
}

// documents leaves out those that are empty.
func documents(data []byte) (all []*yaml.Node, _ error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("larger than the limit of %d bytes", MaxSize)
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return all, nil
		}
		if err != nil {
			return nil, err
		}
		switch root := document.Content[0]; {
		case overlay.IsNull(root):
		case root.Kind != yaml.MappingNode:
			return nil, fmt.Errorf("line %d: expected keys such as apiVersion and kind", root.Line)
		default:
			all = append(all, root)
		}
	}
}
