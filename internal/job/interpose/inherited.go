package interpose

import (
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

// SystemPreload is the file through which HAMi's device plugin gets into every process of a pod.
const SystemPreload = "/etc/ld.so.preload"

// PodRemedy says how to get a pod without what HAMi's device plugin injects. The switch drops only the library.
const PodRemedy = "under HAMi's device plugin, set CUDA_DISABLE_CONTROL=true in the pod's spec, " +
	"and unset the CUDA_DEVICE_SM_LIMIT and each CUDA_DEVICE_MEMORY_LIMIT_N that the pod still gets"

const (
	policyVariable   = "GPU_CORE_UTILIZATION_POLICY"
	priorityVariable = "CUDA_TASK_PRIORITY"
	cacheVariable    = "CUDA_DEVICE_MEMORY_SHARED_CACHE"
)

var limitVariable = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^CUDA_DEVICE_(MEMORY|SM)_LIMIT(_\d+)?$`)
})

var systemLibraryDirs = []string{"/usr/local/lib", "/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib"}

// Inherited is the interposing that a job would be under without having asked for it.
type Inherited struct {
	Libraries []string `json:"libraries,omitempty"`
	Variables []string `json:"variables,omitempty"` // KEY=VALUE
}

// FindInherited looks at the environment, and at the system's preload file.
func FindInherited(env []string, systemPreload string) Inherited {
	var inherited Inherited

	searchPath, _ := launcher.LookupEnv(env, "LD_LIBRARY_PATH")

	for _, name := range preloadedLibraries(env, systemPreload) {
		if library := findLibrary(name, searchPath); interposesCUDA(library) {
			inherited.Libraries = append(inherited.Libraries, library)
		}
	}

	for _, entry := range launcher.MergeEnv(env) {
		if affectsLimits(entry) {
			inherited.Variables = append(inherited.Variables, entry)
		}
	}

	return inherited
}

func preloadedLibraries(env []string, systemPreload string) []string {
	list, _ := launcher.LookupEnv(env, "LD_PRELOAD")
	file, _ := os.ReadFile(systemPreload) // most machines have none

	for line := range strings.Lines(string(file)) {
		withoutComment, _, _ := strings.Cut(line, "#")
		list += ":" + withoutComment
	}

	return strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(" :\t\r\n", r) })
}

// findLibrary resolves a bare name roughly as the loader does.
func findLibrary(name, searchPath string) string {
	if strings.Contains(name, "/") {
		return name
	}

	for _, dir := range slices.Concat(filepath.SplitList(searchPath), systemLibraryDirs) {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}

	return name
}

// affectsLimits reports whether a KEY=VALUE sets a limit or a priority, or turns scheduling off.
func affectsLimits(entry string) bool {
	key, value, _ := strings.Cut(entry, "=")
	value = strings.TrimSpace(value)

	switch key {
	case policyVariable:
		return strings.EqualFold(value, "disable")
	case priorityVariable:
		return value != ""
	}

	// The prefix spares most launches the compiling of the pattern.
	isLimit := strings.HasPrefix(key, "CUDA_DEVICE_") && limitVariable().MatchString(key)

	return isLimit && value != "" && value != "0"
}

// interposesCUDA tells an interposer from other preloads, such as jemalloc, by what it exports.
func interposesCUDA(path string) bool {
	file, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()

	if soname, _ := file.DynString(elf.DT_SONAME); slices.Contains(soname, "libcuda.so.1") {
		return false // the driver itself
	}

	return exportsAny(path, "cuGetProcAddress", "cuGetProcAddress_v2", "cuLaunchKernel", "cuMemAlloc_v2")
}

// exportsAny reports whether a shared library defines one of the symbols.
func exportsAny(path string, names ...string) bool {
	file, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()

	symbols, _ := file.DynamicSymbols() // a library without any exports none of these

	return slices.ContainsFunc(symbols, func(symbol elf.Symbol) bool {
		return symbol.Section != elf.SHN_UNDEF && slices.Contains(names, symbol.Name)
	})
}

// IsEmpty reports whether nothing is inherited.
func (i Inherited) IsEmpty() bool { return len(i.Libraries) == 0 && len(i.Variables) == 0 }

// Check fails if what is inherited would invalidate a run under the requested libraries and limits.
// In a comparison every variant must be what its label says, so nothing else may be inherited.
func (i Inherited) Check(requested []string, limits Limits, comparison bool) error {
	hasInterposer := len(requested) > 0

	for _, library := range i.Libraries {
		if (comparison || hasInterposer) && !containsFile(requested, library) {
			return failure.Usagef("the interposer %s is preloaded already, and would be measured too; "+
				"take it out of LD_PRELOAD or %s (%s)", library, SystemPreload, PodRemedy)
		}
	}

	for _, entry := range i.Variables {
		key, value, _ := strings.Cut(entry, "=")
		flag, isAsked, agrees := limits.compareWith(key, value)

		if isAsked && !agrees {
			return failure.Usagef("the inherited %s conflicts with %s; make them agree, or run `unset %s`",
				entry, flag, i.variableNames())
		}

		if !isAsked && comparison && hasInterposer && limitVariable().MatchString(key) {
			return failure.Usagef("the inherited %s would limit the interposers but not the baseline; "+
				"give the same limit with %s, or run `unset %s`", entry, flag, i.variableNames())
		}
	}

	return nil
}

// variableNames lists them all, because HAMi's device plugin sets one for each GPU.
func (i Inherited) variableNames() string {
	names := make([]string, len(i.Variables))
	for index, entry := range i.Variables {
		names[index], _, _ = strings.Cut(entry, "=")
	}

	return strings.Join(names, " ")
}

// compareWith returns the flag that governs an inherited variable, whether the user gave that flag,
// and whether the two agree.
func (l Limits) compareWith(key, value string) (flag string, isAsked, agrees bool) {
	switch {
	case strings.Contains(key, "MEMORY"):
		size, _ := units.ParseSize(value) // a malformed size agrees with no limit

		return "--gpu-memory", l.MemoryBytes != 0, size == l.MemoryBytes
	case key == priorityVariable:
		priority, _ := ParsePriority(value) // likewise

		return "--gpu-priority", l.Priority != "", priority == l.Priority
	case key == policyVariable && len(l.Features()) > 0:
		return "--gpu-" + l.Features()[0], true, false
	default:
		return "--gpu-compute", l.ComputePercent != 0, strings.TrimSpace(value) == strconv.Itoa(l.ComputePercent)
	}
}

// QuotaWarnings says so if the job is about to leave a quota that it inherited, such as a HAMi pod's.
// Processes count against one quota only while they name the same cache file, and each job gets its own.
func (i Inherited) QuotaWarnings(env []string, setup *Setup) []string {
	inheritedCache, _ := launcher.LookupEnv(env, cacheVariable)
	ownCache, _ := launcher.LookupEnv(setup.Variables, cacheVariable)
	hasCap := slices.ContainsFunc(i.Variables, func(entry string) bool { return strings.Contains(entry, "MEMORY") })

	if !hasCap || inheritedCache == "" || ownCache == "" {
		return nil
	}

	return []string{"the job gets a cache file of its own in place of " + inheritedCache + ", " +
		"so its memory is counted apart from the rest of the pod's, and HAMi's monitor does not see it; " +
		"leave out --interposer to share the pod's"}
}
