package interpose

import (
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

// SystemPreload is the file through which HAMi's device plugin gets into every process of a pod.
const SystemPreload = "/etc/ld.so.preload"

// PodRemedy says how to get a pod without what that plugin injects.
const PodRemedy = "under HAMi's device plugin, set CUDA_DISABLE_CONTROL=true in the pod's spec"

var limitVariable = regexp.MustCompile(`^CUDA_DEVICE_(MEMORY|SM)_LIMIT(_\d+)?$`)

// Inherited is the interposing that a job would be under without being asked.
type Inherited struct {
	Libraries []string `json:"libraries,omitempty"`
	Variables []string `json:"variables,omitempty"` // KEY=VALUE
}

// FindInherited looks at the environment and at the system's preload file.
func FindInherited(env []string, systemPreload string) Inherited {
	var inherited Inherited
	preload, _ := launcher.LookupEnv(env, "LD_PRELOAD")
	system, _ := os.ReadFile(systemPreload) // most machines have none
	for line := range strings.Lines(string(system)) {
		line, _, _ = strings.Cut(line, "#")
		preload += ":" + line
	}
	searchPath, _ := launcher.LookupEnv(env, "LD_LIBRARY_PATH")
	for _, library := range strings.FieldsFunc(preload, func(r rune) bool { return strings.ContainsRune(" :\t\r\n", r) }) {
		if library = locate(library, searchPath); interposesCUDA(library) {
			inherited.Libraries = append(inherited.Libraries, library)
		}
	}
	for _, entry := range launcher.MergeEnv(env) {
		key, value, _ := strings.Cut(entry, "=")
		value = strings.TrimSpace(value)
		if (limitVariable.MatchString(key) && value != "" && value != "0") ||
			(key == "GPU_CORE_UTILIZATION_POLICY" && strings.EqualFold(value, "disable")) {
			inherited.Variables = append(inherited.Variables, entry)
		}
	}
	return inherited
}

func locate(library, searchPath string) string {
	if !strings.Contains(library, "/") {
		for _, dir := range append(filepath.SplitList(searchPath), "/usr/local/lib", "/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib") {
			if _, err := os.Stat(filepath.Join(dir, library)); err == nil {
				return filepath.Join(dir, library)
			}
		}
	}
	return library
}

// interposesCUDA tells an interposer from other preloads, such as jemalloc, by what it exports.
func interposesCUDA(path string) bool {
	file, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	if soname, _ := file.DynString(elf.DT_SONAME); slices.Contains(soname, "libcuda.so.1") {
		return false
	}
	symbols, _ := file.DynamicSymbols() // a library without any exports none of these
	return slices.ContainsFunc(symbols, func(symbol elf.Symbol) bool {
		return symbol.Section != elf.SHN_UNDEF &&
			slices.Contains([]string{"cuGetProcAddress", "cuGetProcAddress_v2", "cuLaunchKernel", "cuMemAlloc_v2"}, symbol.Name)
	})
}

// IsEmpty reports whether nothing is inherited.
func (i Inherited) IsEmpty() bool { return len(i.Libraries)+len(i.Variables) == 0 }

// Check fails if what is inherited would void a run under the requested libraries and limits. In a
// comparison every variant must be what its label says, so nothing may be inherited that was not asked for.
func (i Inherited) Check(requested []string, limits Limits, comparison bool) error {
	for _, library := range i.Libraries {
		if (comparison || len(requested) > 0) && !among(requested, library) {
			return failure.Usagef("the interposer %s is preloaded already, and would be measured too; take it out of LD_PRELOAD or %s (%s)",
				library, SystemPreload, PodRemedy)
		}
	}
	for _, entry := range i.Variables {
		key, value, _ := strings.Cut(entry, "=")
		flag, asked, agrees := "--gpu-compute", limits.ComputePercent != 0, strings.TrimSpace(value) == strconv.Itoa(limits.ComputePercent)
		if strings.Contains(key, "MEMORY") {
			size, _ := units.ParseSize(value) // a malformed size agrees with none
			flag, asked, agrees = "--gpu-memory", limits.MemoryBytes != 0, size == limits.MemoryBytes
		}
		if (asked && !agrees) || (!asked && comparison && len(requested) > 0 && limitVariable.MatchString(key)) {
			return failure.Usagef("the inherited %s conflicts with %s; unset it, or make them agree (%s)", entry, flag, PodRemedy)
		}
	}
	return nil
}
