package cli

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/units"
)

// runFlags are all the flags of `gorun WORKLOAD` and `gorun PROGRAM`.
func runFlags() []cli.Flag {
	return slices.Concat(
		requestFlags(), mpirunFlags(), sharingFlags(), measuringFlags(), launchFlags(), hostFlags(),
		programOnlyFlags(), logFlags())
}

func deviceFlag() cli.Flag {
	return text(jobFlags, "device", hardware.Auto, "`KIND` of device: auto, cuda or cpu")
}

func envFlag() cli.Flag {
	return repeated(jobFlags, "env", "add `KEY=VALUE` to each rank's environment")
}

// requestFlags describe any job, workload or program.
func requestFlags() []cli.Flag {
	return []cli.Flag{
		fromPET(text(jobFlags, "nproc", "1",
			"start `N` ranks on this node: a number, gpu, cpu or auto", "nproc-per-node")),
		deviceFlag(),
		text(jobFlags, "interposer", interpose.None, "run under a CUDA interposer, given as `NAME[:KEY=VALUE...]`"),
		toggle(jobFlags, "mps", "run the ranks under a private MPS daemon"),
		envFlag(),
		fromPET(text(jobFlags, "shutdown-timeout", "30s", "when the job ends, give ranks `DURATION` before SIGKILL"),
			"TORCH_ELASTIC_SHUTDOWN_TIMEOUT"),
		text(jobFlags, "stall-timeout", "",
			"fail if a rank is silent for `DURATION` (default: 5m for a workload, never for a program)"),
		text(jobFlags, "hang-timeout", "", "if every rank is silent for `DURATION`, show their stacks and fail"),
	}
}

// measuringFlags apply only to a workload.
func measuringFlags() []cli.Flag {
	return []cli.Flag{
		text(workloadFlags, "duration", "", "measure each case for `DURATION` (default: 10s on a GPU, 2s on the CPU)"),
		text(workloadFlags, "steps", "", "measure `N` steps of each case, in place of --duration"),
		repeated(workloadFlags, "case", "measure only the case `NAME`"),
		repeated(workloadFlags, "param", "set a workload's parameter, as `KEY=VALUE`"),
		text(workloadFlags, "trace", "", "trace a few steps of each case, or of a PyTorch program, into `DIR`"),
		text(workloadFlags, "trace-steps", "3", "trace `N` steps"),
		text(workloadFlags, "trace-events", "500000", "keep the first `N` events of each rank's trace"),
		repeated(workloadFlags, "straggle", "make a straggler by delaying each step of a rank, as `RANK:DELAY`"),
		text(workloadFlags, "peak-tflops", "", "for MFU, take one GPU's peak as `N` TFLOP/s (default: data sheet)"),
		toggle(outputFlags, "json", "print the result as JSON"),
		text(outputFlags, "out", "", "save the result as JSON to `PATH`"),
	}
}

// overloadFlags are shared by the experiments that overload a GPU on purpose.
func overloadFlags() []cli.Flag {
	return []cli.Flag{
		deviceFlag(),
		envFlag(),
		toggle(methodFlags, "force", "run even if other processes are on the GPU"),
		toggle(outputFlags, "json", "print the result as JSON"),
		text(outputFlags, "out", "", "also save the result to `PATH`, as HTML if that ends in .html, else as JSON"),
	}
}

// readRequest reads requestFlags, except for --nproc, which placeRanks reads.
func readRequest(c *cli.Context) (job.Request, error) {
	request := job.Request{MPS: c.Bool("mps"), Env: c.StringSlice("env")}

	var err error

	request.Device, err = hardware.ParseKind(c.String("device"))
	if err != nil {
		return job.Request{}, err
	}

	request.Interposer, err = interpose.ParseRequest(c.String("interposer"))
	if err != nil {
		return job.Request{}, err
	}

	if _, err := readPairs("--env", request.Env); err != nil {
		return job.Request{}, err
	}

	err = readSharing(c, &request)

	readInto(c, "shutdown-timeout", units.ParseDuration, &request.Grace, &err)
	readInto(c, "stall-timeout", units.ParseSpan, &request.Stall, &err)
	readInto(c, "hang-timeout", units.ParseSpan, &request.Hang, &err)

	return request, err
}
