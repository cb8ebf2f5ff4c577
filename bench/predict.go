package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/internal/analyze/predict"
	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/tests/kit"
)

// trainingSeries is a published training run, written again from its stated shape.
type trainingSeries struct {
	name string
	// cluster is the network that is assumed: a preset, or a model in YAML. MPT's is not published.
	cluster string
	args    string
	env     string // KEY=VALUE, or empty
	// tokens is those of one micro-batch. sequences, if not 0, fixes the global batch.
	tokens, sequences int
	// steps is how many are measured, if not shortRunSteps.
	steps int
}

const (
	// shortRunSteps is enough for a ratio, in which the GPU's speed cancels out.
	shortRunSteps = 2
	// sustainedSteps lets the GPU settle at its power limit, as it had in a published speed.
	sustainedSteps = 20
)

// The sources are mosaicml/llm-foundry 8c8dd48, Hugging Face's Ultra-Scale Playbook (nanotron 0e0a27e),
// pytorch/torchtitan b5bcd76 and foundation-model-stack/fms-fsdp 5a296af. All of them use flash attention and clip
// their gradients. Only TorchTitan and nanotron take the loss in 32 bits, and only nanotron has a fused optimizer.
// fms-fsdp compiles the whole model, and the script here compiles each block.
const (
	publishedArgs = "--attention flash --clip "
	mptArgs       = publishedArgs + "--optimizer foreach --fsdp1 --logits bfloat16 "
)

var (
	mpt1B = trainingSeries{
		name: "mpt-1b-mb12", cluster: "h100-ib", tokens: 12 * 2048,
		args: mptArgs + "--model mpt-1b --zero 2 --batch 12",
	}
	mpt1BSmall = trainingSeries{
		name: "mpt-1b-mb20", cluster: "h100-ib", tokens: 20 * 2048,
		args: mptArgs + "--model mpt-1b --zero 3 --batch 20",
	}
	mpt7B = trainingSeries{
		name: "mpt-7b-mb6", cluster: "h100-ib", tokens: 6 * 2048,
		args: mptArgs + "--model mpt-7b --zero 3 --batch 6",
	}
	playbook = trainingSeries{
		name: "playbook-1b", cluster: playbookCluster(), tokens: 4096, sequences: 256,
		args: publishedArgs + "--model llama-1b --sequence 4096",
		env:  "CUDA_DEVICE_MAX_CONNECTIONS=1", // nanotron asks for it
	}
	titan = trainingSeries{
		name: "titan-8b-eager", cluster: "h100-ib", tokens: 2 * 8192,
		args: publishedArgs + "--optimizer foreach --model llama3-8b --zero 3 --batch 2 --sequence 8192 --checkpoint",
	}
	fms = trainingSeries{
		name: "fms-7b", cluster: fmsCluster, tokens: 2 * 4096, steps: sustainedSteps,
		args: publishedArgs + "--optimizer foreach --model llama2-7b --fsdp1 --zero 3 --hybrid --compile --batch 2 " +
			"--sequence 4096 --reduce bfloat16 --logits bfloat16",
	}
	llama8B = trainingSeries{
		name: "Llama-3-8B", cluster: "h100-ib", tokens: 4096,
		args: "--model llama3-8b --zero 3 --sequence 4096",
	}
)

// fmsCluster has 800 Gb/s a node.
const fmsCluster = "{schema: 1, node_link: {bandwidth: 361.9GB/s, latency: 5.1us}," +
	" network: {bandwidth: 100Gb/s, latency: 8.9us}}"

// playbookCluster has the links of `h100-efa`, and the all-reduce that the Playbook measured on its own cluster, apart
// from any training run. That is at one size, in its figure "Communication Bandwidth by Number of Nodes".
func playbookCluster() string {
	const bytes = 256 << 20
	busGBPerSecond := []float64{436.0, 361.7, 160.1, 99.6, 84.7, 64.9} // on 1, 2, 4 ... nodes

	var tables []string
	for i, bandwidth := range busGBPerSecond {
		nodes := 1 << i
		timeUS := bytes * fit.AllReduce.BusFactor(8*nodes) / (1e3 * bandwidth)

		tables = append(tables,
			fmt.Sprintf("{op: all-reduce, nodes: %d, gpus_per_node: 8, times_us: {%d: %.0f}}", nodes, bytes, timeUS))
	}

	return "{schema: 1, node_link: {bandwidth: 361.9GB/s, latency: 5.1us}," +
		" network: {bandwidth: 400Gb/s, latency: 35.9us}, measured: [" + strings.Join(tables, ", ") + "]}"
}

type trainingRow struct {
	trainingSeries

	gpus int
	// published is in tokens a second for each GPU, or 0.
	published float64
}

// trainingRows has the widest ratios first, so that a run that is cut short still says the most.
var trainingRows = []trainingRow{
	{llama8B, 1024, 0},
	{mpt1B, 128, 44123},
	{mpt1B, 512, 39837},
	{playbook, 64, 31112},
	{playbook, 256, 15700},
	{mpt7B, 128, 10475},
	{mpt7B, 512, 9670},
	{titan, 128, 5605},
	{mpt1BSmall, 16, 46037},
	{mpt1BSmall, 64, 44402},
	{fms, 96, 9600},
	{mpt1B, 256, 42555},
	{mpt7B, 256, 10119},
	{mpt7B, 8, 10643},
	{mpt1BSmall, 32, 45130},
	{playbook, 128, 24494},
	{playbook, 32, 35368},
	{playbook, 16, 37610},
	{playbook, 8, 39273},
}

// predictions compares `gorun predict` with a real run on one GPU, and with published runs on many.
func predictions(on device) {
	if on != cuda {
		showAbsent("predictions", "a GPU")
		return
	}

	dir := must(os.MkdirTemp("", "gorun-bench-"))
	defer os.RemoveAll(dir)

	runs := trainingRuns{dir: dir}
	const alone = "--model small --batch 8"

	// The first run has no other to wait for, so its time is that of the whole command.
	runs.add(trainingRows[0].command(dir))
	runs.add([]string{"--nproc", "1"}, alone+" --steps 12")
	runs.add([]string{"predict", "--json", "--allow-writes", "--cluster", "h100-ib", "--steps", "10"}, alone)
	for _, row := range trainingRows[1:] {
		runs.add(row.command(dir))
	}

	began := time.Now()
	predicted := predictedRows{}

	trainingRows[0].report(runs.next(), predicted)
	took := time.Since(began)
	show("  the whole command", "%.1f s %s", took.Seconds(), target("under a minute", took < time.Minute))

	compareWithRealRun(runs.next(), runs.next())

	for _, row := range trainingRows[1:] {
		row.report(runs.next(), predicted)
	}

	predicted.judgeRatios(show)
}

// command returns gorun's flags and the script's.
func (r trainingRow) command(dir string) ([]string, string) {
	cluster := r.cluster
	if strings.HasPrefix(cluster, "{") {
		cluster = filepath.Join(dir, r.name+".yaml")
		check(os.WriteFile(cluster, []byte(r.cluster), 0o644))
	}

	// TorchTitan's H100s have 96 GB. A run that waits for its turn has not stalled.
	flags := []string{
		"predict", "--json", "--allow-writes", "--gpu-memory", "94g", "--stall-timeout", "1h",
		"--steps", strconv.Itoa(cmp.Or(r.steps, shortRunSteps)),
		"--cluster", cluster, "--nproc", "8", "--nnodes", strconv.Itoa(r.gpus / 8),
	}
	if r.env != "" {
		flags = append(flags, "--env", r.env)
	}
	return flags, fmt.Sprint(r.args, " --microbatches ", r.microbatches())
}

func (r trainingRow) microbatches() int { return max(1, r.sequences/r.gpus) }

// report goes on after a failure.
func (r trainingRow) report(output kit.Output, predicted predictedRows) {
	name := fmt.Sprint(r.name, " on ", r.gpus)

	result, ok := readPrediction(name, output)
	if !ok {
		return
	}

	tokens := 1e3 * float64(r.tokens*r.microbatches())
	row := predictedRow{r.gpus, r.published, tokens / result.StepMS, tokens / (result.StepMS - result.ExposedMS)}

	show(name, "%.0f tokens/s/GPU (published %.0f); step %.1f ms, communication %.1f, exposed %.1f; "+
		"reserved %.1f GiB of %.1f; on %s; %q", row.predicted, row.published, result.StepMS, result.CommunicationMS,
		result.ExposedMS, float64(result.PeakReservedBytes)/gibibyte, float64(result.PeakMemoryBytes)/gibibyte,
		result.Device.Name, result.Warnings)

	r.judgeAlone(show, row, result)
	predicted.add(show, r.name, row)
}

func readPrediction(name string, output kit.Output) (predict.Result, bool) {
	var result predict.Result

	if err := cmp.Or(output.Err(), json.Unmarshal([]byte(output.Stdout), &result)); err != nil {
		show(name, "FAILED: %v", err)
		return result, false
	}
	return result, true
}

func compareWithRealRun(measured, predicted kit.Output) {
	const (
		name        = "one GPU, beside the real run"
		warmUpSteps = 2
	)

	var stepsMS []float64
	for _, match := range regexp.MustCompile(`([\d.]+) ms`).FindAllStringSubmatch(measured.Stdout, -1) {
		stepsMS = append(stepsMS, must(strconv.ParseFloat(match[1], 64)))
	}

	if len(stepsMS) <= warmUpSteps {
		show(name, "FAILED: %v", measured.Err())
		return
	}

	if result, ok := readPrediction(name, predicted); ok {
		realMS := stats.Median(stepsMS[warmUpSteps:])
		errorPct := 100 * (result.StepMS/realMS - 1)
		show(name, "%.2f ms for %.2f, %+.1f%% %s", result.StepMS, realMS, errorPct,
			target("within 2%", errorPct >= -2 && errorPct <= 2))
	}
}

// trainingRuns gives runs of examples/predict/pretrain.py the GPU one at a time, while the next few import PyTorch.
type trainingRuns struct {
	dir      string
	commands [][]string
	waits    []func() kit.Output // of those that have started
	ended    int
}

func (r *trainingRuns) gate(run int) string { return filepath.Join(r.dir, fmt.Sprint("turn", run)) }

func (r *trainingRuns) add(flags []string, args string) {
	scripts := []string{
		kit.Path("tests/gpu/testdata/in_turn.py"), r.gate(len(r.commands)), kit.Path("examples/predict/pretrain.py"),
	}
	r.commands = append(r.commands, slices.Concat([]string{kit.Gorun()}, flags, scripts, strings.Fields(args)))
}

func (r *trainingRuns) next() kit.Output {
	const startedAhead = 4

	for len(r.waits) < min(r.ended+startedAhead, len(r.commands)) {
		r.waits = append(r.waits, kit.Start(nil, r.commands[len(r.waits)]...))
	}

	check(os.WriteFile(r.gate(r.ended), nil, 0o644))
	r.ended++
	return r.waits[r.ended-1]()
}
