package remote

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// In these patterns, a final * stands for the rest of a name.
var (
	// alwaysForwarded configure gorun, Python, PyTorch and the communication libraries. Ranks that differ in
	// them are a common cause of hangs.
	alwaysForwarded = []string{
		"GORUN_*", "PET_*", "HAMI_LIB", "PYTHON*", "VIRTUAL_ENV", "CONDA_PREFIX", "OMP_NUM_THREADS",
		"TORCH*", "PYTORCH_*", "NCCL_*", "GLOO_*", "UCX_*", "FI_*", "OMPI_MCA_*", "MPICH_*", "MPIR_CVAR_*",
	}

	// machineSpecific describe one machine or login. They are forwarded only if they are chosen by their full name.
	machineSpecific = []string{
		"GORUN_TOKEN", "GORUN_TOPOLOGY_ADDR", "NCCL_HOSTID", "CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES",
		"HOME", "USER", "LOGNAME", "HOST", "HOSTNAME", "DISPLAY", "TMPDIR", "SSH_*", "XDG_*", "SLURM*", "KRB5CCNAME",
	}

	searchPaths = []string{"PATH", "LD_LIBRARY_PATH"}
)

// environment is what a host's own environment gets from the user's, as KEY=VALUE.
type environment struct {
	Set []string
	// Prepend holds search paths, which go before the host's own. An activated Python environment then works there.
	Prepend []string
}

// forwardedEnvironment picks from the user's variables. chosen holds the names and patterns of -x.
func forwardedEnvironment(variables, chosen []string) environment {
	var env environment

	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")

		switch {
		case slices.Contains(chosen, name):
			env.Set = append(env.Set, variable)
		case slices.Contains(searchPaths, name):
			env.Prepend = append(env.Prepend, variable)
		case matchesAny(name, machineSpecific):
		case matchesAny(name, chosen), matchesAny(name, alwaysForwarded):
			env.Set = append(env.Set, variable)
		}
	}

	return env
}

func matchesAny(name string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")

		return name == pattern || (isPrefix && strings.HasPrefix(name, prefix))
	})
}

// apply changes this process's environment.
func (e environment) apply() error {
	variables := slices.Clone(e.Set)

	for _, variable := range e.Prepend {
		name, value, _ := strings.Cut(variable, "=")
		variables = append(variables, name+"="+joinSearchPaths(value, os.Getenv(name)))
	}

	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}

	return nil
}

// joinSearchPaths returns the first list of directories, and then those of the second that it lacks.
func joinSearchPaths(first, second string) string {
	dirs := filepath.SplitList(first)

	for _, dir := range filepath.SplitList(second) {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}

	return strings.Join(dirs, ":")
}
