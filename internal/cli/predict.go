package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/analyze/network"
	"github.com/gorun/gorun/internal/analyze/predict"
	"github.com/gorun/gorun/internal/experiment/vary"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/internal/report"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/units"
)

const predictName = "predict"

const predictUsage = `gorun predict --cluster FILE|NAME --nnodes N --nproc P [flags] PROGRAM [ARG ...]
gorun predict --cluster FILE|NAME --nnodes N --nproc P [flags] WORKLOAD [flags]
gorun predict --cluster FILE|NAME --nnodes N --nproc P --collective OP:SIZE`

func (in *invocation) predictCommand() *cli.Command {
	const (
		cluster = "The job to predict"
		trying  = "Trying configurations"
	)

	return &cli.Command{
		Name:        predictName,
		Usage:       "predict a large job's step time and memory on one GPU",
		UsageText:   predictUsage,
		Description: "The program runs unmodified, as one rank of the job, over a stand-in for NCCL.",
		Action:      in.predict,
		Flags: []cli.Flag{
			text(cluster, "cluster", "", "the cluster's `MODEL`, from gorun fit --cluster-out, or a preset"),
			text(cluster, "nnodes", "1", "the job has `N` nodes"),
			text(cluster, "nproc", "1", "each node has `N` ranks, with a GPU each", "n", "np", "nproc-per-node"),
			text(cluster, "rank-order", "topology", "`ORDER` of the nodes among the switches: given or topology"),
			text(cluster, "gpu-memory", "", "each GPU has `SIZE` (default: the model's, else this GPU's)"),
			text(cluster, "collective", "", "predict only `OP:SIZE`, such as all_reduce:512m; needs no GPU"),
			deviceFlag(),
			envFlag(),
			toggle(jobFlags, "module", "the program is a Python module", "m"),
			toggle(jobFlags, "allow-writes", "let the program change real files, with invented values"),
			text(jobFlags, "steps", "", "measure `N` steps (default: 5, or a second's worth if that is more)"),
			text(jobFlags, "stall-timeout", "10m", "fail after `DURATION` without a collective or a step"),
			text(jobFlags, "timeout", "", "end with status 124 after `DURATION`"),
			text(workloadFlags, "case", "", "predict the case `NAME` (default: the last)"),
			repeated(workloadFlags, "param", "set a workload's parameter, as `KEY=VALUE`"),
			repeated(trying, "vary", "try `NAME=VALUES`: nnodes, nproc, cluster, rank-order or an argument"),
			text(trying, "global-batch", "", "rank by throughput, with `FORMULA` a step, such as world_size*batch"),
			text(outputFlags, "trace", "", "trace a few more steps into `DIR`"),
			toggle(outputFlags, "json", "print the result as JSON, and the program's output on standard error"),
			text(outputFlags, "out", "", "also save the result to `PATH`, as HTML if that ends in .html, else as JSON"),
		},
	}
}

// runPredict keeps a program's arguments from being read as flags, and rewrites a workload's as --param.
func (in *invocation) runPredict(ctx context.Context, args []string) error {
	command := in.predictCommand()
	known := slices.Concat(command.Flags, logFlags())

	flags, rest, afterDashes, err := splitAtWord(args, known)
	if err != nil {
		return fmt.Errorf("%s: %w", command.Name, err)
	}

	if len(rest) == 0 || slices.Contains(flags, "--help") {
		return in.runCommand(ctx, command, flags)
	}

	if afterDashes || slices.Contains(flags, "--module") || !in.isWorkload(rest[0]) {
		return in.runCommand(ctx, command, slices.Concat(flags, []string{endOfFlags}, rest))
	}

	node, err := in.needNode()
	if err != nil {
		return err
	}

	plugin, err := node.Plugin(ctx, host.Workload, rest[0])
	if err != nil {
		return err
	}

	for after := rest[1:]; len(after) > 0; {
		var taken []string

		taken, after, err = takeWorkloadFlag(plugin, after, known)
		if err != nil {
			return err
		}

		flags = append(flags, taken...)
	}

	if !slices.Contains(flags, "--help") {
		flags = append(flags, rest[0])
	}

	return in.runCommand(ctx, command, flags)
}

func (in *invocation) predict(c *cli.Context) error {
	if err := checkOut(c); err != nil {
		return err
	}

	if c.IsSet("collective") {
		return in.predictCollective(c)
	}

	request, err := in.readPrediction(c)
	if err != nil {
		return err
	}

	node, err := in.needNode()
	if err != nil {
		return err
	}

	if c.IsSet("vary") || c.IsSet("global-batch") {
		return in.predictGrid(c, request)
	}

	prediction, err := predict.New(c.Context, node, request)
	if err != nil {
		return err
	}

	files := launcher.Files{Stdout: in.files.Stdout, Stderr: in.files.Stderr}
	if c.Bool("json") {
		files.Stdout = files.Stderr
	}

	result, err := prediction.Run(c.Context, files, in.sayText)
	if err != nil {
		return err
	}

	return cmp.Or(save(c, result, report.Prediction), show(in, c, result, result.Warnings, report.Prediction),
		result.Err())
}

func (in *invocation) predictCollective(c *cli.Context) error {
	if len(wordsOf(c)) > 0 || firstSet(c, "vary", "trace") != "" {
		return failure.Usagef("--collective runs nothing, so it takes no program, --vary or --trace")
	}

	model, shape, err := readCluster(c)
	if err != nil {
		return err
	}

	result, err := model.Predict(shape, c.String("collective"))
	if err != nil {
		return err
	}

	return cmp.Or(save(c, result, report.Collective), show(in, c, result, result.Warnings, report.Collective))
}

func (in *invocation) predictGrid(c *cli.Context, base predict.Request) error {
	if !c.IsSet("vary") {
		return failure.Usagef("--global-batch ranks configurations; add --vary, as in --vary nnodes=1,4")
	}

	if c.IsSet("trace") {
		return failure.Usagef("--trace is for one configuration; leave out --vary")
	}

	axes, err := vary.ParseAxes(c.StringSlice("vary"))
	if err != nil {
		return err
	}

	request := vary.Request{Base: base, Axes: axes, GlobalBatch: c.String("global-batch")}

	result, err := vary.Run(c.Context, in.node, request, in.sayText)
	if result == nil || len(result.Configurations) == 0 {
		return err
	}

	return cmp.Or(err, save(c, result, report.Configurations),
		show(in, c, result, result.Warnings, report.Configurations), result.Err())
}

func (in *invocation) readPrediction(c *cli.Context) (request predict.Request, err error) {
	request.Env = c.StringSlice("env")
	request.AllowWrites = c.Bool("allow-writes")

	request.Model, request.Job, err = readCluster(c)

	var timeout time.Duration

	readInto(c, "device", hardware.ParseKind, &request.Device, &err)
	readInto(c, "gpu-memory", parseGPUSize, &request.MemoryBytes, &err)
	readInto(c, "steps", units.IntBetween(1, harness.MaxSteps), &request.Steps, &err)
	readInto(c, "stall-timeout", units.ParseSpan, &request.Stall, &err)
	readInto(c, "timeout", units.ParseSpan, &timeout, &err)

	if err != nil {
		return request, err
	}

	in.endAfter(timeout)

	if _, err := readPairs("--env", request.Env); err != nil {
		return request, err
	}

	if err := readPredicted(c, &request); err != nil {
		return request, err
	}

	if c.IsSet("trace") && !c.IsSet("vary") {
		request.TraceDir, err = readTraceDir(c)
	}

	return request, err
}

func parseGPUSize(text string) (int64, error) {
	const smallest = 1 << 20

	bytes, err := units.ParseSize(text)
	if err == nil && bytes < smallest {
		return 0, fmt.Errorf("%s is under 1 MiB; add a unit, as in 80g", text)
	}

	return bytes, err
}

// readPredicted reads the program or the workload. [invocation.runPredict] puts a "--" before a program.
func readPredicted(c *cli.Context, request *predict.Request) error {
	words := c.Args().Slice()

	if len(words) == 1 && words[0] != endOfFlags {
		params, err := readPairs("--param", c.StringSlice("param"))
		request.Workload = &job.WorkloadRequest{Workload: words[0], Params: params}

		if c.IsSet("case") {
			request.Workload.Cases = []string{c.String("case")}
		}

		return err
	}

	if len(words) < 2 {
		return failure.Usagef("predict needs a program, a workload or --collective; see `gorun predict --help`")
	}

	if name := firstSet(c, "case", "param"); name != "" {
		return failure.Usagef("--%s applies to workloads, and %s is a program", name, words[1])
	}

	program, err := job.ResolveCommand(words[1:], job.PythonFlags{Module: c.Bool("module")})
	request.Program = &program

	return err
}

func readCluster(c *cli.Context) (*network.Model, network.Job, error) {
	var (
		shape network.Job
		err   error
	)

	readInto(c, "nnodes", units.IntBetween(1, network.MaxNodes), &shape.Nodes, &err)
	readInto(c, "nproc", units.IntBetween(1, network.MaxGPUsPerNode), &shape.GPUsPerNode, &err)
	readInto(c, "rank-order", network.ParseOrder, &shape.Order, &err)

	if err != nil {
		return nil, shape, err
	}

	if !c.IsSet("cluster") {
		return nil, shape, failure.Usagef(
			"predict needs --cluster: a file from `gorun fit --cluster-out`, or one of %s",
			strings.Join(network.Presets(), ", "))
	}

	model, err := network.Load(c.String("cluster"))

	return model, shape, err
}
