package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/internal/node/probe"
	"github.com/gorun/gorun/internal/version"
	"github.com/gorun/gorun/native"
	"github.com/gorun/gorun/native/collective"
	"github.com/gorun/gorun/native/tracing"
	"github.com/gorun/gorun/plugins/interposers"
	"github.com/gorun/gorun/units"
)

// finding is one thing that doctor looked for.
type finding struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	Advice string `json:"advice,omitempty"`
}

func found(name, detail string, err error, advice string) finding {
	if err != nil {
		return finding{Name: name, Detail: err.Error(), Advice: advice}
	}
	return finding{Name: name, OK: true, Detail: detail}
}

func (in *invocation) doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "say what this machine has, and how to get what is missing", UsageText: "gorun doctor [--json]",
		Flags: []cli.Flag{toggle(outputFlags, "json", "print the findings as JSON")}, Action: in.doctor,
	}
}

func (in *invocation) doctor(c *cli.Context) error {
	if c.Args().Present() {
		return failure.Usagef("doctor takes no argument")
	}
	node, err := in.needNode()
	if err != nil {
		return err
	}
	findings := slices.Concat(examineGPUs(c.Context, node), examineSoftware())
	if c.Err() != nil {
		return context.Cause(c.Context)
	}
	if c.Bool("json") {
		return in.printJSON(map[string]any{"schema": results.Schema, "gorun_version": version.String(), "checks": findings})
	}
	table := tabwriter.NewWriter(in.stdout, 0, 0, 2, ' ', 0)
	for _, f := range findings {
		fmt.Fprintf(table, "%s\t%s\t%s\n", map[bool]string{true: "ok", false: "no"}[f.OK], f.Name, f.Detail)
		if f.Advice != "" {
			fmt.Fprintf(table, "\t\t-> %s\n", f.Advice)
		}
	}
	return table.Flush()
}

func examineGPUs(ctx context.Context, node *job.Node) []finding {
	report, err := probe.Ask(ctx, probe.Devices, os.Environ(), node.Scratch)
	if err == nil && report.Error != "" {
		err = fmt.Errorf("%s", report.Error)
	}
	var gpus []string
	for _, gpu := range report.Devices {
		gpus = append(gpus, fmt.Sprintf("%s (%s)", gpu.Name, units.FormatSize(gpu.Memory)))
	}
	findings := []finding{
		found("driver", "CUDA "+report.Version, err, "install NVIDIA's driver, 525 or later; in a container, pass the GPU in (docker run --gpus all)"),
		found("GPUs", strings.Join(gpus, ", "), nil, ""),
	}
	if len(gpus) == 0 {
		findings[1] = finding{Name: "GPUs", Detail: "none", Advice: "workloads run on the CPU driver with --device cpu, and by default where there is no NVIDIA device"}
	}
	nvml, err := node.NVML()
	detail := ""
	if err == nil {
		detail = "driver " + nvml.DriverVersion()
	}
	cupti, errCUPTI := tracing.FindCUPTI(report.Version)
	return append(findings, found("NVML", detail, err, "it comes with the driver; without it results have no telemetry"),
		found("CUPTI", cupti, errCUPTI, "only --trace on a GPU needs it"))
}

func examineSoftware() []finding {
	nccl, errNCCL := collective.FindNCCL()
	hami, errHAMi := interposers.FindHAMi("")
	mps, errMPS := hardware.FindMPS()
	compiler, errCompiler := native.Compiler()
	cpuDriver, errCPUDriver := native.CPUDriver.Path()
	optimized, errOptimized := native.Optimized.Path()
	const rebuild = "run `make` in the source tree, or install a C compiler"
	findings := []finding{
		found("NCCL", nccl.Version+" at "+nccl.Path, errNCCL, "only collectives among several ranks on GPUs need it"),
		found("HAMi", hami, errHAMi, "build https://github.com/Project-HAMi/HAMi-core and set HAMI_LIB; only --interposer hami needs it"),
		found("MPS", mps, errMPS, "only --mps needs it"),
		found("compiler", strings.Join(compiler, " "), errCompiler, "it is needed only where the next two are not prebuilt"),
		found("CPU driver", cpuDriver, errCPUDriver, rebuild),
		found("optimized", optimized, errOptimized, rebuild),
	}
	inherited := interpose.FindInherited(os.Environ(), interpose.SystemPreload)
	clean := finding{Name: "clean baseline", OK: inherited.IsEmpty(), Detail: "no interposer or limit is inherited"}
	if !clean.OK {
		clean.Detail = "jobs inherit " + strings.Join(slices.Concat(inherited.Libraries, inherited.Variables), ", ")
		clean.Advice = "comparisons need them gone; " + interpose.PodRemedy
	}
	return append(findings, clean)
}
