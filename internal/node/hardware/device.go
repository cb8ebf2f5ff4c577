// Package hardware decides which device a job runs on, and what ranks need in order to share it.
package hardware

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/node/probe"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/native"
	"github.com/gorun/gorun/native/cuda"
)

// The values of --device.
const (
	Auto = "auto"
	CUDA = "cuda"
	CPU  = "cpu"
)

// ParseKind reads a value of --device.
func ParseKind(text string) (string, error) {
	switch kind := strings.ToLower(strings.TrimSpace(text)); kind {
	case Auto, CUDA, CPU:
		return kind, nil
	case "gpu":
		return CUDA, nil
	}
	return "", failure.Unknown("device", text, []string{Auto, CUDA, CPU})
}

// Device is what a job runs on.
type Device struct {
	Kind    string // CUDA or CPU
	Version string // of CUDA, as the driver gives it
	GPUs    []cuda.Device
	Env     []string // what makes a process load this device's driver
}

// Choose finds the device for a request, as processes with the environment would see it.
func Choose(ctx context.Context, request string, env []string, scratch *launcher.Scratch) (*Device, error) {
	if request != CPU {
		report, err := probe.Ask(ctx, probe.Devices, env, scratch)
		if err != nil {
			return nil, err
		}
		if device, err := judge(request, report, VisibleGPUs(env) > 0); device != nil || err != nil {
			return device, err
		}
	}
	driver, err := CPUDriverEnv(env, scratch)
	if err != nil {
		return nil, err
	}
	report, err := probe.Ask(ctx, probe.Devices, launcher.MergeEnv(env, driver), scratch)
	switch {
	case err != nil:
		return nil, err
	case report.Error != "":
		return nil, failure.Usagef("the CPU driver did not start: %s; check GORUN_CPU_DEVICES, GORUN_CPU_MEMORY and LD_PRELOAD", report.Error)
	case !report.Devices[0].IsCPU():
		return nil, failure.Usagef("--device cpu got %s, because the real libcuda.so.1 is preloaded; take it out of LD_PRELOAD", report.Devices[0].Name)
	}
	return &Device{Kind: CPU, Version: report.Version, GPUs: report.Devices, Env: driver}, nil
}

// judge returns neither a device nor an error if the CPU driver should stand in. It may do so only
// where there is no NVIDIA device to see: a broken GPU must not turn into a CPU figure.
func judge(request string, report probe.Report, hasDeviceFile bool) (*Device, error) {
	reason := cmp.Or(report.Error, "the libcuda.so.1 on the library path is gorun's CPU driver")
	switch {
	case report.Error == "" && len(report.Devices) > 0 && !report.Devices[0].IsCPU():
		return &Device{Kind: CUDA, Version: report.Version, GPUs: report.Devices}, nil
	case report.Error != "" && (!report.NoDevice || hasDeviceFile):
		return nil, failure.Usagef("CUDA does not start: %s; mend the driver (see `gorun doctor`), or pass --device cpu", reason)
	case request == CUDA:
		return nil, failure.Usagef("--device cuda: no GPU was found (%s); pass --device cpu to run without one", reason)
	}
	return nil, nil
}

// CPUDriverEnv returns the variable that puts the CPU driver first on the library path.
func CPUDriverEnv(env []string, scratch *launcher.Scratch) ([]string, error) {
	library, err := native.CPUDriver.Path()
	if err != nil {
		return nil, err
	}
	path, err := scratch.Alias(filepath.Dir(library))
	if inherited, _ := launcher.LookupEnv(env, "LD_LIBRARY_PATH"); inherited != "" {
		path += ":" + inherited
	}
	return []string{"LD_LIBRARY_PATH=" + path}, err
}

// VisibleGPUs estimates, from device files and without starting CUDA, how many GPUs a process would see.
func VisibleGPUs(env []string) int {
	files, _ := filepath.Glob("/dev/nvidia[0-9]*") // fails only on a malformed pattern
	if _, err := os.Stat("/dev/nvidiactl"); err != nil {
		return 0
	}
	visible, isSet := launcher.LookupEnv(env, "CUDA_VISIBLE_DEVICES")
	if !isSet {
		return len(files)
	}
	count := 0
	for entry := range strings.SplitSeq(visible, ",") {
		// CUDA stops at the first entry that is neither an index nor a UUID.
		if entry = strings.TrimSpace(entry); entry == "" || !strings.ContainsAny(entry[:1], "0123456789GM") {
			break
		}
		count++
	}
	return min(count, len(files))
}

// Processor names the host's CPU, or returns "".
func Processor() string { return processor() }

var processor = sync.OnceValue(func() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // some architectures name no model there
	_, rest, _ := strings.Cut(string(info), "model name")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Trim(line, " \t:")
})

// Ordinal returns the device that a local rank uses.
func (d *Device) Ordinal(localRank int) int { return localRank % len(d.GPUs) }

// RanksPerGPU returns how many of the ranks the busiest device has.
func (d *Device) RanksPerGPU(ranks int) int { return (ranks + len(d.GPUs) - 1) / len(d.GPUs) }
