package interpose

import (
	"context"
	"fmt"
	"slices"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/node/probe"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

// Probe runs a short process to prove that the interposer intercepts: a function lookup leads into
// its library, or its cap shows in cuMemGetInfo. env is that of a process under the interposer.
func (s *Setup) Probe(
	ctx context.Context, env []string, deviceMemory int64, scratch *launcher.Scratch,
) (intercepts bool, warnings []string, err error) {
	plugin := s.plugin.Plugin
	limit := s.limits.MemoryBytes
	hasCap := limit != 0 && limit < deviceMemory

	question := probe.Lookups
	if hasCap {
		question = probe.LookupsAndCap
	}

	report, err := probe.Ask(ctx, question, env, scratch)

	switch {
	case report.OutOfMemory:
		return false, nil, failure.Usagef(
			"under %s not even a CUDA context can fit in %s (%s); raise --gpu-memory, or free the GPU",
			plugin, units.FormatSize(limit), report.Error)
	case err != nil:
		return false, nil, fmt.Errorf("under %s: %w", plugin, err)
	case report.Error != "":
		return false, nil, fmt.Errorf("under %s: %s", plugin, report.Error)
	}

	capShows := hasCap && report.TotalMemory <= limit
	hooksLookups := slices.ContainsFunc(report.Providers, func(provider string) bool {
		return containsFile(s.Libraries, provider)
	})

	if !capShows && !hooksLookups {
		warning := fmt.Sprintf("%s loads but intercepts no CUDA call made as the CUDA runtime makes it, "+
			"so these figures say nothing of its cost; it must hook dlsym and cuGetProcAddress", plugin)

		return false, []string{warning}, nil
	}

	if hasCap && !capShows && !s.Model {
		warning := fmt.Sprintf("%s was asked for a cap of %s, but cuMemGetInfo reports %s; the cap may not be kept",
			plugin, units.FormatSize(limit), units.FormatSize(report.TotalMemory))

		return true, []string{warning}, nil
	}

	return true, nil, nil
}
