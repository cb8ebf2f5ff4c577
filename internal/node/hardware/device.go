// Package hardware chooses the device that a job runs on, and works out what ranks need in order to
// share this node: CPUs near their GPUs, an MPS daemon, and NCCL's settings for a shared GPU.
//
// [Choose] never loads a driver into gorun. It asks through package probe, in the ranks' environment.
// gorun's CPU driver stands in only on a machine that has no NVIDIA device at all, so that a broken
// GPU cannot turn into a CPU figure.
package hardware

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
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

// ParseKind reads a value of --device. It takes "gpu" for [CUDA].
func ParseKind(text string) (string, error) {
	kind := strings.ToLower(strings.TrimSpace(text))

	switch kind {
	case Auto, CUDA, CPU:
		return kind, nil
	case "gpu":
		return CUDA, nil
	default:
		return "", suggest.Unknown("device", text, []string{Auto, CUDA, CPU})
	}
}

// Device is what a job runs on: the real GPUs, or the CPU driver's.
type Device struct {
	Kind    string        // CUDA or CPU
	Version string        // of CUDA, as the driver gives it
	GPUs    []cuda.Device // in CUDA's order, after CUDA_VISIBLE_DEVICES; never empty
	Env     []string      // makes a process load this device's driver
}

// Ordinal returns the index of the GPU that a local rank uses. Ranks take the GPUs in turn.
func (d *Device) Ordinal(localRank int) int {
	return localRank % len(d.GPUs)
}

// RanksPerGPU returns how many of the ranks the busiest GPU has.
func (d *Device) RanksPerGPU(ranks int) int {
	return (ranks + len(d.GPUs) - 1) / len(d.GPUs)
}

// Choose finds the device of the requested kind, as a process with this environment would see it.
func Choose(ctx context.Context, kind string, env []string, scratch *launcher.Scratch) (*Device, error) {
	if kind == CPU {
		return openCPUDriver(ctx, env, scratch)
	}

	report, err := probe.Ask(ctx, probe.Devices, env, scratch)
	if err != nil {
		return nil, err
	}

	kind, err = decideKind(kind, report, visibleAmong(deviceFiles(), env) > 0)
	if err != nil {
		return nil, err
	}

	if kind == CPU {
		return openCPUDriver(ctx, env, scratch)
	}

	return &Device{Kind: CUDA, Version: report.Version, GPUs: report.Devices}, nil
}

// decideKind returns CUDA or CPU, given what the machine's own driver reported.
func decideKind(requested string, report probe.Report, hasDeviceFile bool) (string, error) {
	started := report.Error == ""
	hasRealGPU := started && len(report.Devices) > 0 && !report.Devices[0].IsCPU()
	isBroken := !started && (!report.NoDevice || hasDeviceFile)

	switch {
	case hasRealGPU:
		return CUDA, nil
	case isBroken:
		return "", failure.Usagef(
			"CUDA does not start: %s; repair the driver (see `gorun doctor`), or pass --device cpu", report.Error)
	case requested == CUDA:
		reason := cmp.Or(report.Error, "the libcuda.so.1 on the library path is gorun's CPU driver")

		return "", failure.Usagef("--device cuda: no GPU was found (%s); pass --device cpu to run without one", reason)
	default:
		return CPU, nil
	}
}

// openCPUDriver checks that processes really get the CPU driver, and returns its devices.
func openCPUDriver(ctx context.Context, env []string, scratch *launcher.Scratch) (*Device, error) {
	driverEnv, err := CPUDriverEnv(env, scratch)
	if err != nil {
		return nil, err
	}

	report, err := probe.Ask(ctx, probe.Devices, launcher.MergeEnv(env, driverEnv), scratch)
	if err != nil {
		return nil, err
	}

	if report.Error != "" {
		return nil, failure.Usagef(
			"the CPU driver did not start: %s; check the GORUN_CPU_* variables and LD_PRELOAD", report.Error)
	}

	if first := report.Devices[0]; !first.IsCPU() {
		return nil, failure.Usagef(
			"--device cpu got %s, because the real libcuda.so.1 is preloaded; take it out of LD_PRELOAD", first.Name)
	}

	return &Device{Kind: CPU, Version: report.Version, GPUs: report.Devices, Env: driverEnv}, nil
}

// CPUDriverEnv returns the variable that puts the CPU driver first on the library path.
func CPUDriverEnv(env []string, scratch *launcher.Scratch) ([]string, error) {
	library, err := native.CPUDriver.Path()
	if err != nil {
		return nil, err
	}

	path, err := scratch.Alias(filepath.Dir(library))
	if err != nil {
		return nil, err
	}

	if inherited, _ := launcher.LookupEnv(env, "LD_LIBRARY_PATH"); inherited != "" {
		path += ":" + inherited
	}

	return []string{"LD_LIBRARY_PATH=" + path}, nil
}

// VisibleGPUs estimates how many GPUs a process would see. It counts device files, since starting
// CUDA can take seconds.
func VisibleGPUs(env []string) int {
	// Slurm and systemd leave every file in place, and deny the use of other jobs' GPUs.
	isDenied := func(file string) bool { return unix.Access(file, unix.R_OK|unix.W_OK) != nil }

	return visibleAmong(slices.DeleteFunc(deviceFiles(), isDenied), env)
}

// deviceFiles lists the machine's GPUs, whether or not this process may use them.
func deviceFiles() []string {
	if _, err := os.Stat("/dev/nvidiactl"); err != nil {
		return nil
	}

	files, _ := filepath.Glob("/dev/nvidia[0-9]*") // fails only on a malformed pattern

	return files
}

// visibleAmong counts the GPUs that CUDA_VISIBLE_DEVICES leaves. Like CUDA, it stops at the first
// entry that is neither an index nor a UUID (GPU-... or MIG-...).
func visibleAmong(files, env []string) int {
	list, isSet := launcher.LookupEnv(env, "CUDA_VISIBLE_DEVICES")
	if !isSet {
		return len(files)
	}

	count := 0

	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		index, err := strconv.Atoi(entry)
		isIndex := err == nil && index >= 0
		isUUID := strings.HasPrefix(entry, "GPU-") || strings.HasPrefix(entry, "MIG-")

		if !isIndex && !isUUID {
			break
		}

		count++
	}

	return min(count, len(files))
}
