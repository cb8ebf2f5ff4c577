package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/experiment/sweep"
	"github.com/gorun/gorun/internal/measure/archive"
)

// sweepFlags returns the options that the command line gives.
func sweepFlags(c *cli.Context) (sweep.Options, error) {
	options := sweep.Options{}
	add := func(name, origin, list string) {
		options[name] = sweep.Option{Values: append(options[name].Values, sweep.SplitList(name, list)...), Origin: origin}
	}
	words := c.Args().Slice()
	if at := slices.Index(words, "--"); at >= 0 {
		options["program"], words = sweep.Option{Values: words[at+1:], Origin: "the program after --"}, words[:at]
	}
	if c.Bool("resume") && !c.IsSet("out") && len(words) == 1 && archive.HasSweep(words[0]) {
		options["out"], words = sweep.Option{Values: words}, nil
	}
	for _, word := range words {
		add("workload", "the list of workloads", word)
	}
	for _, name := range sweep.ListOptions {
		for _, list := range c.StringSlice(name) {
			add(name, "--"+name, list)
		}
	}
	for _, name := range sweep.ScalarOptions {
		if c.IsSet(name) {
			options[name] = sweep.Option{Values: []string{fmt.Sprint(c.Value(name))}, Origin: "--" + name}
		}
	}
	for flag, prefix := range map[string]string{"env": sweep.EnvPrefix, "param": sweep.ParamPrefix} {
		for _, item := range c.StringSlice(flag) {
			key, list, isPair := strings.Cut(item, "=")
			if !isPair || key == "" {
				return nil, failure.Usagef("--%s %q is not KEY=VALUE", flag, item)
			}
			add(prefix+key, "--"+flag+" "+key, list)
		}
	}
	return options, nil
}

// readSweep lays the flags over the file's options or, in resuming with neither workloads nor a file, over the saved ones.
func readSweep(c *cli.Context) (*sweep.Request, error) {
	flags, err := sweepFlags(c)
	if err != nil {
		return nil, err
	}
	options := sweep.Options{}
	if c.IsSet("file") {
		options, err = sweep.ReadFile(c.String("file"))
	} else if out := flags["out"].Values; c.Bool("resume") && len(out) > 0 && flags["workload"].Values == nil && flags["program"].Values == nil {
		var saved *archive.Sweep
		if saved, err = archive.Load(out[0]); err == nil {
			options, err = sweep.Restore(saved.Manifest.Options, out[0])
		}
	}
	if err != nil {
		return nil, err
	}
	if firstSet(c, "steps", "duration") != "" { // either replaces the other
		delete(options, "steps")
		delete(options, "duration")
	}
	maps.Copy(options, flags)
	if _, hasOut := options["out"]; c.Bool("resume") && !hasOut {
		return nil, failure.Usagef("--resume needs the sweep's directory; add --out DIR")
	}
	return options.Parse()
}
