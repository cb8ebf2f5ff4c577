package doctor

import (
	"slices"
	"strings"
)

// Summarise says in a sentence what this machine can do.
func Summarise(findings []Finding) string {
	has := func(names ...string) bool {
		return !slices.ContainsFunc(names, func(name string) bool {
			return !slices.ContainsFunc(findings, func(f Finding) bool { return f.Name == name && f.OK })
		})
	}

	abilities := []string{"launch jobs"}

	switch {
	case has("driver", "GPUs"):
		abilities = append(abilities, "run workloads on its GPUs")
	case has("CPU driver"):
		abilities = append(abilities, "run workloads on the CPU driver")
	}

	if has("optimized") {
		abilities = append(abilities, "limit a job's memory and compute")
	}

	if has("optimized", "node directory", "live limits") {
		abilities = append(abilities, "show and change running tenants")
	}

	last := len(abilities) - 1
	if last > 0 {
		abilities = append(abilities[:last-1], abilities[last-1]+", and "+abilities[last])
	}

	return "Here gorun can " + strings.Join(abilities, ", ") + "."
}
