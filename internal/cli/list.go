package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/units"
)

// listTimeout is short, so that one plugin that hangs does not delay the list for long.
const listTimeout = 10 * time.Second

// The types of parameter that are shown in a way of their own.
const (
	boolParam = "bool"
	sizeParam = "size"
)

// listedPlugin is an entry of `gorun list`.
type listedPlugin struct {
	Name     string        `json:"name"`
	Summary  string        `json:"summary"`
	Builtin  bool          `json:"builtin"`
	Path     string        `json:"path"`
	Library  string        `json:"library,omitempty"`
	Cases    []string      `json:"cases,omitempty"`
	Features []string      `json:"gpu_features,omitempty"`
	Params   []listedParam `json:"params"`
	Error    string        `json:"error,omitempty"` // why the plugin could not describe itself

	kind host.Kind
}

// listedParam is a workload's parameter, or an interposer's option.
type listedParam struct {
	Name       string   `json:"name"`
	Type       string   `json:"type"`
	Help       string   `json:"help"`
	Default    any      `json:"default"`
	CPUDefault any      `json:"cpu_default,omitempty"`
	Min        *float64 `json:"min,omitempty"`
	Max        *float64 `json:"max,omitempty"`
	Choices    []string `json:"choices,omitempty"`

	allowed string // the range or the choices, in words
}

func (in *invocation) listCommand() *cli.Command {
	return &cli.Command{
		Name:      "list",
		Usage:     "show the workloads and interposers, with their parameters",
		UsageText: "gorun list [--json]",
		Flags:     []cli.Flag{toggle(outputFlags, "json", "print the list as JSON")},
		Action:    in.list,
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

	var (
		workloads, interposers []listedPlugin
		asking                 sync.WaitGroup
	)

	asking.Go(func() { workloads = in.askPlugins(c.Context, host.Workload, options) })
	asking.Go(func() { interposers = in.askPlugins(c.Context, host.Interposer, options) })
	asking.Wait()

	if c.Err() != nil {
		return context.Cause(c.Context)
	}

	if c.Bool("json") {
		return in.printJSON(map[string]any{
			"schema":      results.Schema,
			"workloads":   workloads,
			"interposers": interposers,
		})
	}

	return in.print(listSection("WORKLOADS", workloads) + "\n" + listSection("INTERPOSERS", interposers))
}

// askPlugins has every plugin of a kind describe itself, all at once.
func (in *invocation) askPlugins(ctx context.Context, kind host.Kind, options host.Options) []listedPlugin {
	names := in.catalog.Names(kind)
	listed := make([]listedPlugin, len(names))

	var asking sync.WaitGroup

	for i, name := range names {
		plugin, _ := in.catalog.Find(kind, name)
		asking.Go(func() { listed[i] = askPlugin(ctx, plugin, options) })
	}

	asking.Wait()

	return listed
}

// askPlugin starts a plugin for its description. One that fails to start is listed with its error.
func askPlugin(ctx context.Context, plugin host.Plugin, options host.Options) listedPlugin {
	// A built-in keeps the usual timeout, since it may have a library to compile first.
	if !plugin.Builtin {
		options.StartTimeout = listTimeout
	}

	client, err := host.Open(ctx, plugin, options)
	if err != nil {
		broken := describePlugin(plugin, nil)
		broken.Error = err.Error()

		return broken
	}

	_ = client.Close() // it has said all that was asked

	return describePlugin(plugin, client.Description)
}

func describePlugin(plugin host.Plugin, description *pluginpb.Description) listedPlugin {
	listed := listedPlugin{
		Name:     plugin.Name,
		Summary:  description.GetSummary(),
		Builtin:  plugin.Builtin,
		Path:     plugin.Path,
		Library:  description.GetLibrary(),
		Cases:    description.GetCases(),
		Features: description.GetGpuFeatures(),
		Params:   []listedParam{}, // [] in JSON, not null
		kind:     plugin.Kind,
	}

	for _, param := range description.GetParams() {
		listed.Params = append(listed.Params, describeParam(param))
	}

	return listed
}

func describeParam(param *pluginpb.Param) listedParam {
	listed := listedParam{
		Name:    param.GetName(),
		Type:    strings.ToLower(strings.TrimPrefix(param.GetType().String(), "PARAM_TYPE_")),
		Help:    param.GetHelp(),
		Min:     param.Min,
		Max:     param.Max,
		Choices: param.GetChoices(),
		allowed: host.RangeOf(param),
	}

	// host.Open has checked that both defaults parse.
	listed.Default, _ = host.ParseParam(param, param.GetDefaultValue())
	if param.CpuDefault != nil {
		listed.CPUDefault, _ = host.ParseParam(param, param.GetCpuDefault())
	}

	return listed
}

func listSection(title string, plugins []listedPlugin) string {
	paragraphs := []string{title + "\n"}
	for _, plugin := range plugins {
		paragraphs = append(paragraphs, plugin.text())
	}

	return strings.Join(paragraphs, "\n")
}

// text returns the plugin's summary, and below it a table of its details and parameters.
func (p listedPlugin) text() string {
	if p.Error != "" {
		return fmt.Sprintf("%s: broken: %s\n", p.Name, p.Error)
	}

	var out strings.Builder

	fmt.Fprintf(&out, "%s: %s\n", p.Name, p.Summary)

	table := newTable(&out)
	row := func(label, value string) { fmt.Fprintf(table, "  %s\t%s\n", label, value) }

	if !p.Builtin {
		row("path", p.Path)
	}

	if p.Library != "" {
		row("library", p.Library)
	}

	if len(p.Cases) > 0 {
		row("cases", strings.Join(p.Cases, ", "))
	}

	if len(p.Features) > 0 {
		row("takes", "--gpu-"+strings.Join(p.Features, ", --gpu-"))
	}

	for _, param := range p.Params {
		row(param.syntax(p.kind), param.explanation())
	}

	table.Flush()

	return out.String()
}

// syntax shows how to give the parameter on the command line.
func (p listedParam) syntax(kind host.Kind) string {
	isPrefix := strings.HasSuffix(p.Name, ".") // a family of options, such as env.KEY

	switch {
	case kind == host.Interposer && isPrefix:
		return ":" + p.Name + "KEY=VALUE"
	case kind == host.Interposer:
		return ":" + p.Name + "=VALUE"
	case p.Type == boolParam:
		return "--" + p.Name
	default:
		return "--" + p.Name + " " + strings.ToUpper(p.Type)
	}
}

// explanation returns the parameter's help, with its defaults and allowed values in brackets.
func (p listedParam) explanation() string {
	var notes []string

	if p.Default != "" && p.Default != false {
		notes = append(notes, "default "+p.format(p.Default))
	}

	if p.CPUDefault != nil {
		notes = append(notes, p.format(p.CPUDefault)+" on the CPU")
	}

	if p.allowed != "" {
		notes = append(notes, p.allowed)
	}

	if len(notes) == 0 {
		return p.Help
	}

	return p.Help + " (" + strings.Join(notes, "; ") + ")"
}

func (p listedParam) format(value any) string {
	if bytes, isInteger := value.(int64); isInteger && p.Type == sizeParam {
		return units.FormatSize(bytes)
	}

	return fmt.Sprint(value)
}
