package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/internal/node/probe"
	"github.com/gorun/gorun/internal/node/telemetry"
	"github.com/gorun/gorun/internal/tenants"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/native"
	"github.com/gorun/gorun/native/collective"
	"github.com/gorun/gorun/native/tracing"
	"github.com/gorun/gorun/plugins/interposers"
	"github.com/gorun/gorun/units"
)

// Machine is what several checks need to know.
type Machine struct {
	// Driver is the CUDA driver's answer to [probe.Devices].
	Driver probe.Report
	// Env is the environment that jobs would inherit.
	Env []string
	// SystemPreload is the file of libraries that every process preloads.
	SystemPreload string
	// HAMiDir is where HAMi's device plugin keeps its library, on a host and in a pod.
	HAMiDir string
	// ReadTenants returns the node's tenants.
	ReadTenants func() tenants.Snapshot
}

// ThisMachine probes the CUDA driver, as a process with this environment would see it.
func ThisMachine(ctx context.Context, env []string, scratch *launcher.Scratch) Machine {
	driver, err := probe.Ask(ctx, probe.Devices, env, scratch)
	if err != nil {
		driver.Error = err.Error()
	}

	return Machine{
		Driver:        driver,
		Env:           env,
		SystemPreload: interpose.SystemPreload,
		HAMiDir:       "/usr/local/vgpu",
		ReadTenants:   tenants.ThisNode().Read,
	}
}

// Checks returns all that `gorun doctor` looks for, in the order that it is shown.
func Checks(m Machine) []Check {
	const rebuild = "run `make` in the source tree, or install a C compiler"

	checks := []Check{
		{
			Name:   "driver",
			Look:   m.driver,
			Advice: "install NVIDIA's driver, 525 or later; in a container, pass the GPU in (docker run --gpus all)",
		},
		{
			Name:   "GPUs",
			Look:   m.gpus,
			Advice: "workloads run on the CPU driver with --device cpu, and by default where there is no NVIDIA device",
		},
		{Name: "NVML", Look: findNVML, Advice: "it comes with the driver; without it results have no telemetry"},
		{Name: "CUPTI", Look: m.cupti, Advice: "only --trace on a GPU needs it"},
		{Name: "NCCL", Look: findNCCL, Advice: "only collectives among several ranks on GPUs need it"},
		{
			Name:   "HAMi",
			Look:   findHAMi,
			Advice: "build https://github.com/Project-HAMi/HAMi-core and set HAMI_LIB; only --interposer hami needs it",
		},
		{Name: "MPS", Look: hardware.FindMPS, Advice: "only --mps needs it"},
		{Name: "compiler", Look: findCompiler, Advice: "it is needed only where the next two are not prebuilt"},
		{Name: "CPU driver", Look: native.CPUDriver.Path, Advice: rebuild},
		{Name: "optimized", Look: native.Optimized.Path, Advice: rebuild},
		{Name: "clean baseline", Look: m.cleanBaseline, Advice: "comparisons need them gone; " + interpose.PodRemedy},
	}

	return append(checks, m.sharingChecks()...)
}

func (m Machine) driver() (string, error) {
	if m.Driver.Error != "" {
		return "", errors.New(m.Driver.Error)
	}

	return "CUDA " + m.Driver.Version, nil
}

func (m Machine) gpus() (string, error) {
	if len(m.Driver.Devices) == 0 {
		return "", errors.New("none")
	}

	var gpus []string
	for _, gpu := range m.Driver.Devices {
		gpus = append(gpus, fmt.Sprintf("%s (%s)", gpu.Name, units.FormatSize(gpu.Memory)))
	}

	return strings.Join(gpus, ", "), nil
}

func (m Machine) cupti() (string, error) {
	return tracing.FindCUPTI(m.Driver.Version)
}

// cleanBaseline checks that a job without an interposer really has none.
func (m Machine) cleanBaseline() (string, error) {
	inherited := interpose.FindInherited(m.Env, m.SystemPreload)
	if inherited.IsEmpty() {
		return "no interposer or limit is inherited", nil
	}

	names := slices.Concat(inherited.Libraries, inherited.Variables)

	return "", fmt.Errorf("jobs inherit %s", strings.Join(names, ", "))
}

func findNVML() (string, error) {
	nvml, err := telemetry.Open()
	if err != nil {
		return "", err
	}

	return "driver " + nvml.DriverVersion(), nil
}

func findNCCL() (string, error) {
	nccl, err := collective.FindNCCL()
	if err != nil {
		return "", err
	}

	return nccl.Version + " at " + nccl.Path, nil
}

func findHAMi() (string, error) {
	return interposers.FindHAMi("")
}

func findCompiler() (string, error) {
	command, err := native.Compiler()

	return strings.Join(command, " "), err
}
