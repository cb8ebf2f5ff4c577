package sweep

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/internal/job/interpose"
)

// keyAliases holds other spellings of the file's keys, which are otherwise the flags' names.
var keyAliases = map[string]string{
	"workloads":   "workload",
	"interposers": "interposer",
	"cases":       "case",
	"params":      "param",
	"parameters":  "param",
	"environment": "env",
	"command":     "program",
}

// suggestedKeys are offered in place of an unknown key, the usual spellings first.
var suggestedKeys = slices.Concat(
	[]string{"workloads", "interposers", "cases", "params", "env", "program"}, ListOptions, ScalarOptions)

// fileReader turns the YAML of a sweep's file into options.
type fileReader struct {
	path    string
	options Options
}

// ReadFile reads a sweep's YAML file.
func ReadFile(path string) (Options, error) {
	root, err := parseYAML(path)
	if err != nil {
		return nil, err
	}

	f := &fileReader{path: path, options: Options{}}

	return f.options, f.eachPair(root, "the file", f.readKey)
}

func (f *fileReader) errorAt(node *yaml.Node, format string, args ...any) error {
	return failure.Usagef("%s: line %d: %w", f.path, node.Line, fmt.Errorf(format, args...))
}

// eachPair calls read for each key and value of a mapping. what names the mapping in an error.
func (f *fileReader) eachPair(node *yaml.Node, what string, read func(key, value *yaml.Node) error) error {
	if node.Kind != yaml.MappingNode {
		return f.errorAt(node, "%s must hold `key: value` pairs, with a space after each colon", what)
	}

	for pair := range slices.Chunk(node.Content, 2) {
		if err := read(followAlias(pair[0]), followAlias(pair[1])); err != nil {
			return err
		}
	}

	return nil
}

// readKey reads one of the file's top-level keys.
func (f *fileReader) readKey(key, value *yaml.Node) error {
	name := strings.ReplaceAll(strings.ToLower(key.Value), "_", "-")
	name = cmp.Or(keyAliases[name], name)

	switch {
	case slices.Contains(KeyedOptions, name):
		return f.readAxes(name+".", key, value)
	case name == "program" || slices.Contains(ListOptions, name):
		return f.readOption(name, key, value)
	case !slices.Contains(ScalarOptions, name):
		return f.errorAt(key, "%w", suggest.Unknown("key", key.Value, suggestedKeys))
	case value.Kind != yaml.ScalarNode && len(value.Content) != 1:
		return f.errorAt(key, "%s takes one value", key.Value)
	default:
		return f.readOption(name, key, value)
	}
}

// readAxes reads env or params: a mapping, or KEY=A,B items as on the command line.
func (f *fileReader) readAxes(prefix string, key, value *yaml.Node) error {
	if value.Kind == yaml.MappingNode {
		return f.eachPair(value, key.Value, func(axis, values *yaml.Node) error {
			return f.readOption(prefix+axis.Value, axis, values)
		})
	}

	for _, item := range itemsOf(value) {
		axis, list, isPair := strings.Cut(item.Value, "=")
		if !isPair || axis == "" {
			return f.errorAt(item, "%s must hold `name: value` pairs, with a space after each colon", key.Value)
		}

		if err := f.set(prefix+axis, axis, item, SplitList(prefix, list)); err != nil {
			return err
		}
	}

	return nil
}

// readOption reads an option's value, or its list of values.
func (f *fileReader) readOption(name string, key, value *yaml.Node) error {
	var values []string

	for _, item := range itemsOf(value) {
		isWholeCommand := name == "program" && item == value && strings.ContainsAny(item.Value, " \t\n")

		switch {
		case name == "interposer" && item.Kind == yaml.MappingNode:
			interposer, err := f.readInterposer(item)
			if err != nil {
				return err
			}

			values = append(values, interposer.String())
		case item.Kind != yaml.ScalarNode:
			return f.errorAt(item,
				"%s takes plain values; put quotes round one that has a colon and a space", key.Value)
		case slices.Contains(ListOptions, name):
			values = append(values, SplitList(name, item.Value)...)
		case isWholeCommand:
			values = append(values, "/bin/sh", "-c", item.Value)
		default:
			values = append(values, item.Value)
		}
	}

	return f.set(name, key.Value, key, values)
}

// set records an option, which the file spells as spelling at node.
func (f *fileReader) set(name, spelling string, node *yaml.Node, values []string) error {
	if earlier, isRepeated := f.options[name]; isRepeated {
		return f.errorAt(node, "%s is given twice (also at %s); keep one", spelling, earlier.Origin)
	}

	f.options[name] = Option{Values: values, Origin: fmt.Sprintf("%s: line %d: %s", f.path, node.Line, spelling)}

	return nil
}

// readInterposer reads a mapping such as {name: hami, lib: PATH, as: LABEL}.
func (f *fileReader) readInterposer(node *yaml.Node) (interpose.Request, error) {
	options := map[string]string{}

	err := f.eachPair(node, "an interposer", func(key, value *yaml.Node) error {
		if _, isRepeated := options[key.Value]; isRepeated || value.Kind != yaml.ScalarNode {
			return f.errorAt(key, "an interposer's %s takes one plain value", key.Value)
		}

		options[key.Value] = value.Value

		return nil
	})
	if err != nil {
		return interpose.Request{}, err
	}

	name := options["name"]
	if name == "" {
		return interpose.Request{}, f.errorAt(node,
			"an interposer needs `name:`, or write it as NAME:KEY=VALUE with no space after the colon")
	}

	delete(options, "name")

	return interpose.Request{Name: name, Label: name, Options: options}, nil
}

// itemsOf returns the items of a list. Any other value is a list of one, and null is an empty list.
func itemsOf(node *yaml.Node) []*yaml.Node {
	if node.Tag == nullTag {
		return nil
	}

	if node.Kind != yaml.SequenceNode {
		return []*yaml.Node{node}
	}

	var items []*yaml.Node
	for _, item := range node.Content {
		items = append(items, followAlias(item))
	}

	return items
}

func followAlias(node *yaml.Node) *yaml.Node {
	return cmp.Or(node.Alias, node)
}
