package sweep

import (
	"bytes"
	"errors"
	"io"
	"os"

	"go.yaml.in/yaml/v3"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/yamlfile"
)

const (
	maxFileBytes = 1 << 20
	nullTag      = "!!null"
)

// parseYAML returns the top node of a file's one YAML document. A Markdown fence around it is ignored.
func parseYAML(path string) (*yaml.Node, error) {
	text, err := readLimited(path)
	if err != nil {
		return nil, err
	}

	text = yamlfile.WithoutFence(text)
	decoder := yaml.NewDecoder(bytes.NewReader(text))

	var document yaml.Node

	err = decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil, failure.Usagef("%s is empty; it needs at least `workloads:` or `program:`", path)
	}

	if err != nil {
		return nil, failure.Usagef("%s: %s", path, yamlfile.ExplainSyntaxError(text, err))
	}

	if hasAnotherDocument(decoder) {
		return nil, failure.Usagef("%s holds more than one YAML document; keep one sweep in each file", path)
	}

	root := document.Content[0]
	if err := yamlfile.CheckPastedText(root); err != nil {
		return nil, failure.Usagef("%s: %w", path, err)
	}

	return root, nil
}

func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, failure.Usagef("%w; name a sweep's YAML file", err)
	}
	defer file.Close()

	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, failure.Usagef("%w; name a sweep's YAML file", err)
	}

	if len(text) > maxFileBytes {
		return nil, failure.Usagef("%s is over the limit of 1 MiB for a sweep's file", path)
	}

	return text, nil
}

// hasAnotherDocument reports whether anything but an empty document follows.
func hasAnotherDocument(decoder *yaml.Decoder) bool {
	var next yaml.Node

	err := decoder.Decode(&next)
	if errors.Is(err, io.EOF) {
		return false
	}

	return err != nil || next.Content[0].Tag != nullTag
}
