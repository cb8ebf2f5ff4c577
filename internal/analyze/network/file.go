package network

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/internal/measure/yamlfile"
)

// Limits on a model, and on the jobs that it is asked about.
const (
	MaxNodes       = 1 << 16
	MaxGPUsPerNode = 1 << 10

	maxRanks   = 1 << 20
	maxUplinks = 1 << 20 // of all of a job's leaves

	schema       = 1
	maxFileBytes = 1 << 20
	extension    = ".yaml"
)

//go:embed presets/*.yaml
var presets embed.FS

// Presets names the models that come with gorun.
func Presets() []string {
	entries, _ := presets.ReadDir("presets") // it is embedded

	var names []string
	for _, entry := range entries {
		names = append(names, strings.TrimSuffix(entry.Name(), extension))
	}

	return names
}

// Load reads a preset of that name, or else a file.
func Load(name string) (*Model, error) {
	file, err := presets.Open("presets/" + name + extension)
	if err != nil {
		file, err = os.Open(name)
	}

	if errors.Is(err, fs.ErrNotExist) {
		return nil, failure.Usagef("cluster %q is no file and no preset; name one of %s, or make a file with "+
			"`gorun fit TABLE... --cluster-out FILE`", name, strings.Join(Presets(), ", "))
	}

	if err != nil {
		return nil, failure.Usagef("cannot read the cluster: %w", err)
	}
	defer file.Close()

	m, err := decode(file)
	if err != nil {
		return nil, failure.Usagef("cluster %s: %w", name, err)
	}

	m.Name = cmp.Or(m.Name, NameOf(name))

	return m, nil
}

// NameOf returns the name of a model that is kept in a file.
func NameOf(path string) string {
	return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
}

func decode(file io.Reader) (*Model, error) {
	const notAModel = "it is not a cluster model, which begins with `schema: 1`; " +
		"make one with `gorun fit TABLE... --cluster-out FILE`"

	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}

	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("it is over the limit of %d MiB", maxFileBytes>>20)
	}

	text = yamlfile.WithoutFence(text)

	var root yaml.Node

	if err := yaml.Unmarshal(text, &root); err != nil {
		return nil, fmt.Errorf("it is not the YAML of a cluster model: %s", yamlfile.ExplainSyntaxError(text, err))
	}

	if err := yamlfile.CheckPastedText(&root); err != nil {
		return nil, err
	}

	isSchemaKey := func(node *yaml.Node) bool { return node.Value == "schema" }
	if len(root.Content) == 0 || !slices.ContainsFunc(root.Content[0].Content, isSchemaKey) {
		return nil, errors.New(notAModel)
	}

	// Only a decoder can refuse unknown keys.
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)

	var m Model

	err = decoder.Decode(&m)
	typeError, isTypeError := errors.AsType[*yaml.TypeError](err)

	switch {
	case m.Schema > schema:
		return nil, fmt.Errorf("it has schema %d, and this gorun reads %d; upgrade gorun", m.Schema, schema)
	case isTypeError:
		return nil, errors.New(withoutGoTypes(typeError.Errors[0]))
	case err != nil:
		return nil, err
	case m.Schema < schema:
		return nil, errors.New(notAModel)
	default:
		return &m, m.validate()
	}
}

// withoutGoTypes rewords an error of the YAML library for someone who knows only the file.
func withoutGoTypes(message string) string {
	message = regexp.MustCompile(`field (.*) not found in type .*`).ReplaceAllString(message, "unknown key $1")

	return regexp.MustCompile(`cannot unmarshal \S+ ?(.*) into .*`).
		ReplaceAllString(message, "the value $1 is of the wrong kind")
}

func (m *Model) validate() error {
	if m.NodeLink == nil && m.Network == nil {
		return errors.New("it needs `node_link:`, `network:` or both")
	}

	for _, link := range []*Link{m.NodeLink, m.Network} {
		if link != nil && (link.Bandwidth == 0 || link.Latency == 0) {
			return errors.New("a link needs a bandwidth and a latency, as in `{bandwidth: 400Gb/s, latency: 5us}`")
		}
	}

	if err := m.Switches.validate(); err != nil {
		return fmt.Errorf("switches: %w", err)
	}

	for i := range m.Measured {
		if err := m.validateTable(i); err != nil {
			return fmt.Errorf("measured table %d: %w", i+1, err)
		}
	}

	return nil
}

func (s *Switches) validate() error {
	const maxLinks = 1 << 14 // of one leaf

	switch {
	case s == nil:
		return nil
	case s.NodesPerLeaf < 1 || s.NICsPerNode < 1:
		return errors.New("nodes_per_leaf and nics_per_node must each be 1 or more")
	case s.NodesPerLeaf > maxLinks/s.NICsPerNode || s.Uplinks < 0 || s.Uplinks > maxLinks:
		return fmt.Errorf("a leaf may have up to %d interfaces, and as many uplinks", maxLinks)
	case !(s.Oversubscription >= 1 && s.Oversubscription <= maxLinks):
		return fmt.Errorf("oversubscription must be from 1 to %d; write 2 for 2:1", maxLinks)
	case s.Routing != "" && s.Routing != ECMP && s.Routing != Fair:
		return suggest.Unknown("routing", string(s.Routing), []string{string(ECMP), string(Fair)})
	default:
		return nil
	}
}

// validateTable also gives the table's operation gorun's spelling.
func (m *Model) validateTable(index int) error {
	const day = 86400e6

	table := &m.Measured[index]

	op, err := fit.ParseOperation(string(table.Op))
	if err != nil {
		return err
	}

	table.Op = op

	nodesInRange := table.Nodes >= 1 && table.Nodes <= MaxNodes
	gpusInRange := table.GPUsPerNode >= 1 && table.GPUsPerNode <= MaxGPUsPerNode

	if !nodesInRange || !gpusInRange || table.Ranks() < 2 {
		return fmt.Errorf("it needs two ranks or more, on up to %d nodes with up to %d gpus_per_node",
			MaxNodes, MaxGPUsPerNode)
	}

	if len(table.TimesUS) == 0 {
		return errors.New("it has no times_us")
	}

	for size, time := range table.TimesUS {
		if !(time > 0 && time <= day) {
			return fmt.Errorf("the time for %d bytes must be positive, and under a day", size)
		}
	}

	if m.findTable(op, table.Shape) != table {
		return fmt.Errorf("%s at %s is there twice; keep one", op, table.Shape)
	}

	lacksNetwork := table.Nodes > 1 && m.Network == nil
	lacksNodeLink := table.GPUsPerNode > 1 && m.NodeLink == nil

	if lacksNetwork || lacksNodeLink {
		return fmt.Errorf("%s needs a link that the file lacks; add `node_link:` or `network:`", table.Shape)
	}

	return nil
}

// Encode returns the model's file.
func (m *Model) Encode() ([]byte, error) {
	const heading = "# A cluster model, for `gorun predict --cluster`. Bandwidths are for one GPU and one direction.\n"

	text := bytes.NewBufferString(heading)

	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)

	err := encoder.Encode(m)

	return text.Bytes(), err
}
