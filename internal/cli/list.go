package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/units"
)

// listTimeout is short, so that one plugin that hangs does not hold up the list for long.
const listTimeout = 10 * time.Second

type listedPlugin struct {
	Name    string        `json:"name"`
	Summary string        `json:"summary"`
	Builtin bool          `json:"builtin"`
	Path    string        `json:"path"`
	Library string        `json:"library,omitempty"`
	Cases   []string      `json:"cases,omitempty"`
	Params  []listedParam `json:"params"`
	Error   string        `json:"error,omitempty"`

	kind host.Kind
}

type listedParam struct {
	Name       string   `json:"name"`
	Type       string   `json:"type"`
	Help       string   `json:"help"`
	Default    any      `json:"default"`
	CPUDefault any      `json:"cpu_default,omitempty"`
	Min        *float64 `json:"min,omitempty"`
	Max        *float64 `json:"max,omitempty"`
	Choices    []string `json:"choices,omitempty"`

	allowed string
}

func (in *invocation) listCommand() *cli.Command {
	return &cli.Command{
		Name: "list", Usage: "show the workloads and interposers, with their parameters", UsageText: "gorun list [--json]",
		Flags: []cli.Flag{toggle(outputFlags, "json", "print the list as JSON")}, Action: in.list,
	}
}

func (in *invocation) list(c *cli.Context) error {
	if c.Args().Present() {
		return failure.Usagef("list takes no argument; for one workload, see `gorun %s --help`", c.Args().First())
	}
	node, err := in.needNode()
	if err != nil {
		return err
	}
	options := node.PluginOptions()
	options.Stderr = io.Discard
	listed := map[host.Kind][]listedPlugin{}
	var describing sync.WaitGroup
	for _, kind := range []host.Kind{host.Workload, host.Interposer} {
		names := in.catalog.Names(kind)
		plugins := make([]listedPlugin, len(names))
		for i, name := range names {
			plugin, _ := in.catalog.Find(kind, name)
			describing.Go(func() { plugins[i] = askPlugin(c.Context, plugin, options) })
		}
		listed[kind] = plugins
	}
	if describing.Wait(); c.Err() != nil {
		return context.Cause(c.Context)
	}
	if c.Bool("json") {
		return in.printJSON(map[string]any{"schema": results.Schema, "workloads": listed[host.Workload], "interposers": listed[host.Interposer]})
	}
	var out strings.Builder
	for _, kind := range []host.Kind{host.Workload, host.Interposer} {
		fmt.Fprintf(&out, "%sS\n\n", strings.ToUpper(string(kind)))
		for _, plugin := range listed[kind] {
			out.WriteString(plugin.text() + "\n")
		}
	}
	_, err = io.WriteString(in.stdout, strings.TrimSuffix(out.String(), "\n"))
	return err
}

func askPlugin(ctx context.Context, plugin host.Plugin, options host.Options) listedPlugin {
	if !plugin.Builtin { // a built-in may have a library to compile first
		options.StartTimeout = listTimeout
	}
	client, err := host.Open(ctx, plugin, options)
	if err != nil {
		broken := describePlugin(plugin, nil)
		broken.Error = err.Error()
		return broken
	}
	_ = client.Close() // it has said what was asked
	return describePlugin(plugin, client.Description)
}

func describePlugin(plugin host.Plugin, description *pluginpb.Description) listedPlugin {
	listed := listedPlugin{
		Name: plugin.Name, Builtin: plugin.Builtin, Path: plugin.Path, kind: plugin.Kind, Params: []listedParam{},
		Summary: description.GetSummary(), Library: description.GetLibrary(), Cases: description.GetCases(),
	}
	for _, p := range description.GetParams() {
		param := listedParam{
			Name: p.GetName(), Type: strings.ToLower(strings.TrimPrefix(p.GetType().String(), "PARAM_TYPE_")), Help: p.GetHelp(),
			Min: p.Min, Max: p.Max, Choices: p.GetChoices(), allowed: host.RangeOf(p),
		}
		param.Default, _ = host.ParseParam(p, p.GetDefaultValue()) // host.Open has checked both
		if p.CpuDefault != nil {
			param.CPUDefault, _ = host.ParseParam(p, p.GetCpuDefault())
		}
		listed.Params = append(listed.Params, param)
	}
	return listed
}

func (p listedPlugin) text() string {
	var out strings.Builder
	if p.Error != "" {
		return fmt.Sprintf("%s: broken: %s\n", p.Name, p.Error)
	}
	fmt.Fprintf(&out, "%s: %s\n", p.Name, p.Summary)
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	if !p.Builtin {
		fmt.Fprintf(table, "  path\t%s\n", p.Path)
	}
	if p.Library != "" {
		fmt.Fprintf(table, "  library\t%s\n", p.Library)
	}
	if len(p.Cases) > 0 {
		fmt.Fprintf(table, "  cases\t%s\n", strings.Join(p.Cases, ", "))
	}
	for _, param := range p.Params {
		fmt.Fprintf(table, "  %s\t%s\n", param.syntax(p.kind), param.explanation())
	}
	table.Flush()
	return out.String()
}

func (p listedParam) syntax(kind host.Kind) string {
	switch {
	case kind == host.Interposer && strings.HasSuffix(p.Name, "."):
		return ":" + p.Name + "KEY=VALUE"
	case kind == host.Interposer:
		return ":" + p.Name + "=VALUE"
	case p.Type == "bool":
		return "--" + p.Name
	}
	return "--" + p.Name + " " + strings.ToUpper(p.Type)
}

func (p listedParam) explanation() string {
	show := func(value any) any {
		if size, isSize := value.(int64); isSize && p.Type == "size" {
			return units.FormatSize(size)
		}
		return value
	}
	var notes []string
	if p.Default != "" && p.Default != false {
		notes = append(notes, fmt.Sprint("default ", show(p.Default)))
	}
	if p.CPUDefault != nil {
		notes = append(notes, fmt.Sprint(show(p.CPUDefault), " on the CPU"))
	}
	if p.allowed != "" {
		notes = append(notes, p.allowed)
	}
	if len(notes) == 0 {
		return p.Help
	}
	return p.Help + " (" + strings.Join(notes, "; ") + ")"
}
