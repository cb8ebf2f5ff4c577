package interposers

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gorun/gorun/plugins"
)

const (
	hamiFileName    = "libvgpu.so"
	defaultHAMiPath = "/usr/local/vgpu/" + hamiFileName

	hostPIDWarning = "HAMi could not find its host PID through NVML, " +
		"so it skipped its compute limiter and looks faster than it is"
)

// HAMi loads the user's own build of HAMi-core. If that is missing the job fails: there is no fallback.
var HAMi = plugins.Interposer{
	Name:    "hami",
	Summary: "The real HAMi-core, from your own libvgpu.so.",
	Options: []plugins.Param{
		plugins.String("lib", "", "path of libvgpu.so; else $HAMI_LIB, else "+defaultHAMiPath),
	},
	Library: func() string {
		path, _ := FindHAMi("") // a missing library is listed as such, and is no error
		return path
	},
	Prepare: prepareHAMi,
}

func prepareHAMi(_ context.Context, request plugins.Request) (plugins.Preparation, error) {
	path, err := FindHAMi(request.Options.String("lib"))
	if err != nil {
		return plugins.Preparation{}, err
	}

	env := hamiEnv(request)
	env["CUDA_REDIRECT"] = path // HAMi looks up its own functions in this file

	return plugins.Preparation{
		Preload: []string{path},
		Env:     env,
		Symptoms: map[string]string{
			"host pid is error":   hostPIDWarning,
			"SET_TASK_PID FAILED": hostPIDWarning,
		},
	}, nil
}

// FindHAMi returns the absolute path of libvgpu.so: the chosen one, or else $HAMI_LIB, or else the one
// that HAMi installs. A directory stands for the libvgpu.so in it.
func FindHAMi(chosen string) (string, error) {
	if chosen != "" {
		return resolveHAMi(chosen, "")
	}

	if fromEnv := os.Getenv("HAMI_LIB"); fromEnv != "" {
		return resolveHAMi(fromEnv, "$HAMI_LIB=")
	}

	return resolveHAMi(defaultHAMiPath, "$HAMI_LIB, ")
}

// resolveHAMi checks that the library exists. In the error, origin goes before the path that was tried.
func resolveHAMi(path, origin string) (string, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, hamiFileName)
	}

	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%s not found (tried %s%s); pass hami:lib=PATH", hamiFileName, origin, path)
	}

	return filepath.Abs(path)
}

// hamiEnv states a job's limits in HAMi's variables.
func hamiEnv(request plugins.Request) map[string]string {
	// Each job gets a new cache file, because the first process to open one fixes its limits for good.
	env := map[string]string{
		"CUDA_DEVICE_MEMORY_SHARED_CACHE": filepath.Join(request.ScratchDir, "limits.cache"),
	}

	if request.MemoryBytes != 0 {
		env["CUDA_DEVICE_MEMORY_LIMIT"] = strconv.FormatInt(request.MemoryBytes, 10)
	}

	if request.ComputePercent != 0 {
		env["CUDA_DEVICE_SM_LIMIT"] = strconv.Itoa(request.ComputePercent)
		env["GPU_CORE_UTILIZATION_POLICY"] = "force"
	}

	return env
}
