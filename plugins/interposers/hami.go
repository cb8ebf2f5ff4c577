package interposers

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gorun/gorun/plugins"
)

const usualHAMi = "/usr/local/vgpu/libvgpu.so"

// HAMi loads the user's own HAMi-core. Nothing ever stands in for it.
var HAMi = plugins.Interposer{
	Name:    "hami",
	Summary: "The real HAMi-core, from your own libvgpu.so.",
	Options: []plugins.Param{plugins.String("lib", "", "path of libvgpu.so; else $HAMI_LIB, else "+usualHAMi)},
	Library: func() string {
		path, _ := FindHAMi("") // listing a missing library is no error
		return path
	},
	Prepare: func(_ context.Context, request plugins.Request) (plugins.Preparation, error) {
		path, err := FindHAMi(request.Options.String("lib"))
		if err != nil {
			return plugins.Preparation{}, err
		}
		env := hamiEnv(request)
		env["CUDA_REDIRECT"] = path // HAMi looks its own functions up there
		const lostPID = "HAMi could not find its host PID through NVML, so it skipped its compute limiter and looks faster than it is"
		return plugins.Preparation{
			Preload: []string{path}, Env: env,
			Symptoms: map[string]string{"host pid is error": lostPID, "SET_TASK_PID FAILED": lostPID},
		}, nil
	},
}

// FindHAMi returns the chosen library, or else $HAMI_LIB, or else the one in its usual place.
func FindHAMi(chosen string) (string, error) {
	path := cmp.Or(chosen, os.Getenv("HAMI_LIB"), usualHAMi)
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "libvgpu.so")
	}
	if _, err := os.Stat(path); err == nil {
		return filepath.Abs(path)
	}
	tried := path
	if chosen == "" && path == usualHAMi {
		tried = "$HAMI_LIB, " + usualHAMi
	} else if chosen == "" {
		tried = "$HAMI_LIB=" + path
	}
	return "", fmt.Errorf("libvgpu.so not found (tried %s); pass hami:lib=PATH", tried)
}

// hamiEnv states a job's limits in HAMi's variables.
func hamiEnv(request plugins.Request) map[string]string {
	// The file is fresh, because HAMi's first process fixes the limits for the file's life.
	env := map[string]string{"CUDA_DEVICE_MEMORY_SHARED_CACHE": filepath.Join(request.ScratchDir, "limits.cache")}
	if request.MemoryBytes != 0 {
		env["CUDA_DEVICE_MEMORY_LIMIT"] = strconv.FormatInt(request.MemoryBytes, 10)
	}
	if request.ComputePercent != 0 {
		env["CUDA_DEVICE_SM_LIMIT"] = strconv.Itoa(request.ComputePercent)
		env["GPU_CORE_UTILIZATION_POLICY"] = "force"
	}
	return env
}
