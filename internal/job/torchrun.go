package job

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/filetimer"
	"github.com/gorun/gorun/launcher"
)

// This file holds what a program can ask of torchrun beyond the usual variables.

const (
	visibleDevicesVariable = "CUDA_VISIBLE_DEVICES"
	enableTimerVariable    = "TORCHELASTIC_ENABLE_FILE_TIMER"
	timerFileVariable      = "TORCHELASTIC_TIMER_FILE"
)

// ignoredSettings holds the variables that configure torchrun and not gorun, each with what to do instead.
var ignoredSettings = []struct{ variable, advice string }{
	{"TORCHELASTIC_UNINTERRUPTIBLE_STATE_TIMEOUT", "use --hang-timeout to end a job with a stuck rank"},
	{"TORCHELASTIC_HEALTH_CHECK_PORT", "gorun serves no health check"},
}

// withTorchrunSettings applies --signals-to-handle, and warns of torchrun's variables that have no effect.
func withTorchrunSettings(_ context.Context, in planInput) (contribution, error) {
	if in.program == nil {
		return contribution{}, nil
	}

	var added contribution

	for _, setting := range ignoredSettings {
		if value, _ := launcher.LookupEnv(in.env, setting.variable); value != "" && in.world.Attempt == 0 {
			added.warnings = append(added.warnings, setting.variable+" is ignored; "+setting.advice)
		}
	}

	if signals := in.program.SignalsToHandle; signals != "" {
		added.ranks = in.forEachRank(func(int) rankContribution {
			return rankContribution{env: []string{"TORCHELASTIC_SIGNALS_TO_HANDLE=" + signals}}
		})
	}

	return added, nil
}

// withVirtualLocalRank shows each rank only its own GPU, as device 0, and gives it LOCAL_RANK=0.
func withVirtualLocalRank(_ context.Context, in planInput) (contribution, error) {
	if in.program == nil || !in.program.VirtualLocalRank {
		return contribution{}, nil
	}

	gpuOf := strconv.Itoa

	if list, isSet := launcher.LookupEnv(in.env, visibleDevicesVariable); isSet {
		gpus := strings.Split(list, ",")
		if len(gpus) < in.request.Ranks {
			return contribution{}, failure.Usagef("--virtual-local-rank needs a GPU for each of %d ranks, and %s is %q",
				in.request.Ranks, visibleDevicesVariable, list)
		}

		gpuOf = func(local int) string { return strings.TrimSpace(gpus[local]) }
	}

	ranks := in.forEachRank(func(local int) rankContribution {
		return rankContribution{env: []string{"LOCAL_RANK=0", visibleDevicesVariable + "=" + gpuOf(local)}}
	})

	return contribution{ranks: ranks}, nil
}

// withFileTimer serves torch's watchdog timers, if the environment asks for them.
func withFileTimer(_ context.Context, in planInput) (contribution, error) {
	enabled, _ := launcher.LookupEnv(in.env, enableTimerVariable)
	if in.program == nil || enabled != "1" {
		return contribution{}, nil
	}

	path, _ := launcher.LookupEnv(in.env, timerFileVariable)
	if path == "" {
		dir, err := in.node.Scratch.Subdir()
		if err != nil {
			return contribution{}, err
		}

		path = filepath.Join(dir, "timers")
	}

	added := contribution{env: []string{timerFileVariable + "=" + path}}
	if in.dryRun {
		return added, nil
	}

	server, err := filetimer.Serve(path, in.node.Say)
	if err != nil {
		return contribution{}, failure.Usagef("%s: %w; name a new file, or unset it", timerFileVariable, err)
	}

	added.cleanup = server.Close

	return added, nil
}

// placeholder matches what Python's string.Template replaces: $$, $name or ${name}.
const placeholder = `\$(\$|\w+|\{\w+\})`

// substitute fills in a template as Python's safe_substitute does. An unknown name stays as it is.
func substitute(template string, values map[string]string) string {
	if !strings.Contains(template, "$") {
		return template
	}

	return regexp.MustCompile(placeholder).ReplaceAllStringFunc(template, func(match string) string {
		name := strings.Trim(match[1:], "{}")
		if name == "$" {
			return "$"
		}

		if value, isKnown := values[name]; isKnown {
			return value
		}

		return match
	})
}

// usesLocalRank reports whether an argument holds torchrun's macro, ${local_rank} or $local_rank.
func usesLocalRank(arg string) bool {
	return strings.Contains(arg, "${local_rank}") || strings.Contains(arg, "$local_rank")
}

// argsOfRank returns a command line with the local rank in place of torchrun's macro. torchrun also
// turns every $$ into $. Here only an argument with the macro is a template, so that
// `sh -c 'kill $$'` keeps its meaning.
func argsOfRank(args []string, local int) []string {
	if !slices.ContainsFunc(args, usesLocalRank) {
		return args
	}

	filled := slices.Clone(args)

	for i, arg := range args {
		if i > 0 && usesLocalRank(arg) {
			filled[i] = substitute(arg, map[string]string{"local_rank": strconv.Itoa(local)})
		}
	}

	return filled
}
