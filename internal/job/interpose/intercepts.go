package interpose

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/node/probe"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

// Probe runs a short process under the interposer, to prove that it intercepts: a lookup leads into
// its library, or its cap shows in cuMemGetInfo.
func (s *Setup) Probe(ctx context.Context, env []string, deviceMemory int64, scratch *launcher.Scratch) (intercepts bool, warnings []string, err error) {
	question, hasCap := probe.Lookups, s.limits.MemoryBytes != 0 && s.limits.MemoryBytes < deviceMemory
	if hasCap {
		question = probe.LookupsAndCap
	}
	report, err := probe.Ask(ctx, question, launcher.MergeEnv(env, s.Env), scratch)
	if report.OutOfMemory {
		return false, nil, failure.Usagef("under %s not even a CUDA context can fit in %s (%s); raise --gpu-memory, or free the GPU",
			s.plugin.Plugin, units.FormatSize(s.limits.MemoryBytes), report.Error)
	} else if err == nil && report.Error != "" {
		err = errors.New(report.Error)
	}
	if err != nil {
		return false, nil, fmt.Errorf("under %s: %w", s.plugin.Plugin, err)
	}
	capShows := hasCap && report.TotalMemory <= s.limits.MemoryBytes
	intercepts = capShows || slices.ContainsFunc(report.Providers, func(provider string) bool { return among(s.Libraries, provider) })
	if !intercepts {
		warnings = append(warnings, fmt.Sprintf("%s loads but intercepts no CUDA call made as the CUDA runtime makes it, "+
			"so these figures say nothing of its cost; it must hook dlsym and cuGetProcAddress", s.plugin.Plugin))
	} else if hasCap && !capShows && !s.Model { // a model has said that it keeps no limit
		warnings = append(warnings, fmt.Sprintf("%s was asked for a cap of %s, but cuMemGetInfo reports %s; the cap may not be kept",
			s.plugin.Plugin, units.FormatSize(s.limits.MemoryBytes), units.FormatSize(report.TotalMemory)))
	}
	return intercepts, warnings, nil
}
