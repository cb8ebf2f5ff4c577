package sweep

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/interpose"
)

const maxFileBytes = 1 << 20

// Other spellings of the file's keys, which are otherwise the flags' names.
var keyAliases = map[string]string{
	"workloads": "workload", "interposers": "interposer", "cases": "case", "params": "param",
	"parameters": "param", "environment": "env", "command": "program",
}

// sweepFile reads a YAML sweep into options.
type sweepFile struct {
	path    string
	options Options
}

// ReadFile reads a sweep's YAML file.
func ReadFile(path string) (Options, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, failure.Usagef("%w; name a sweep's YAML file", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, failure.Usagef("%w; name a sweep's YAML file", err)
	} else if len(text) > maxFileBytes {
		return nil, failure.Usagef("%s is over the limit of 1 MiB for a sweep's file", path)
	}
	f := &sweepFile{path, Options{}}
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, failure.Usagef("%s is empty; it needs at least `workloads:` or `program:`", path)
	} else if err != nil {
		return nil, failure.Usagef("%s: %s%s", path, strings.TrimPrefix(err.Error(), "yaml: "), syntaxHint(text, err))
	}
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) && (err != nil || second.Content[0].Tag != "!!null") {
		return nil, failure.Usagef("%s holds more than one YAML document; keep one sweep a file", path)
	}
	return f.options, f.eachPair(document.Content[0], "the file", f.readKey)
}

func syntaxHint(text []byte, err error) string {
	if strings.Contains(err.Error(), "UTF-") {
		return "; save the file as UTF-8"
	} else if bytes.Contains(text, []byte("\n\t")) {
		return "; indent with spaces, not tabs"
	}
	return ""
}

func (f *sweepFile) errorAt(node *yaml.Node, format string, args ...any) error {
	return failure.Usagef("%s: line %d: %w", f.path, node.Line, fmt.Errorf(format, args...))
}

func followAlias(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

func (f *sweepFile) eachPair(node *yaml.Node, what string, read func(key, value *yaml.Node) error) error {
	if node.Kind != yaml.MappingNode {
		return f.errorAt(node, "%s must hold `key: value` pairs", what)
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if err := read(followAlias(pair[0]), followAlias(pair[1])); err != nil {
			return err
		}
	}
	return nil
}

func (f *sweepFile) readKey(key, value *yaml.Node) error {
	name := strings.ReplaceAll(strings.ToLower(key.Value), "_", "-")
	name = cmp.Or(keyAliases[name], name)
	switch {
	case name == "env" || name == "param":
		return f.readAxes(name+".", key, value)
	case name == "program" || slices.Contains(ListOptions, name):
		return f.readOption(name, key, value)
	case slices.Contains(ScalarOptions, name):
		if value.Kind != yaml.ScalarNode && len(value.Content) != 1 {
			return f.errorAt(key, "%s takes one value", key.Value)
		}
		return f.readOption(name, key, value)
	}
	known := slices.Concat([]string{"workloads", "interposers", "cases", "params", "env", "program"}, ListOptions, ScalarOptions)
	return f.errorAt(key, "%w", failure.Unknown("key", key.Value, known))
}

// readAxes takes a mapping, or KEY=A,B items as on the command line.
func (f *sweepFile) readAxes(prefix string, key, value *yaml.Node) error {
	if value.Kind == yaml.MappingNode {
		return f.eachPair(value, key.Value, func(axis, values *yaml.Node) error { return f.readOption(prefix+axis.Value, axis, values) })
	}
	for _, item := range itemsOf(value) {
		axis, values, isPair := strings.Cut(item.Value, "=")
		if !isPair || axis == "" {
			return f.errorAt(item, "%s must hold `name: value` pairs", key.Value)
		}
		if err := f.set(prefix+axis, axis, item, SplitList(prefix, values)); err != nil {
			return err
		}
	}
	return nil
}

// itemsOf takes a scalar for a list of one item.
func itemsOf(node *yaml.Node) (items []*yaml.Node) {
	if node.Tag == "!!null" {
		return nil
	} else if node.Kind != yaml.SequenceNode {
		return []*yaml.Node{node}
	}
	for _, item := range node.Content {
		items = append(items, followAlias(item))
	}
	return items
}

func (f *sweepFile) readOption(name string, key, value *yaml.Node) error {
	var values []string
	for _, item := range itemsOf(value) {
		switch {
		case name == "interposer" && item.Kind == yaml.MappingNode:
			spec, err := f.readInterposer(item)
			if err != nil {
				return err
			}
			values = append(values, spec)
		case item.Kind != yaml.ScalarNode:
			return f.errorAt(item, "%s takes plain values; put quotes round one that has a colon and a blank", key.Value)
		case slices.Contains(ListOptions, name):
			values = append(values, SplitList(name, item.Value)...)
		case name == "program" && item == value && strings.ContainsAny(item.Value, " \t\n"):
			values = append(values, "/bin/sh", "-c", item.Value)
		default:
			values = append(values, item.Value)
		}
	}
	return f.set(name, key.Value, key, values)
}

func (f *sweepFile) set(name, spelt string, node *yaml.Node, values []string) error {
	if earlier, repeated := f.options[name]; repeated {
		return f.errorAt(node, "%s is given twice (also at %s); keep one", spelt, earlier.Origin)
	}
	f.options[name] = Option{values, fmt.Sprintf("%s: line %d: %s", f.path, node.Line, spelt)}
	return nil
}

// readInterposer reads {name: hami, lib: PATH, as: LABEL}.
func (f *sweepFile) readInterposer(node *yaml.Node) (string, error) {
	spec := interpose.Request{Options: map[string]string{}}
	err := f.eachPair(node, "an interposer", func(key, value *yaml.Node) error {
		if _, repeated := spec.Options[key.Value]; repeated || value.Kind != yaml.ScalarNode {
			return f.errorAt(key, "an interposer's %s takes one plain value", key.Value)
		}
		spec.Options[key.Value] = value.Value
		return nil
	})
	if spec.Name, spec.Label = spec.Options["name"], spec.Options["name"]; err == nil && spec.Name == "" {
		err = f.errorAt(node, "an interposer needs `name:`, or write it as NAME:KEY=VALUE with no blank after the colon")
	}
	delete(spec.Options, "name")
	return spec.String(), err
}
