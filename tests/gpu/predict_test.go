//go:build gpu

package gpu

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gorun/gorun/internal/analyze/predict"
	"github.com/gorun/gorun/internal/experiment/vary"
	"github.com/gorun/gorun/tests/kit"
)

// The cases share the GPU, so their times mean nothing. `bench cuda predict` has the figures.
func TestPredict(t *testing.T) {
	t.Chdir(t.TempDir())

	train := kit.Path("examples/predict/pretrain.py") + " --model tiny --sequence 128"
	traceDir := filepath.Join(t.TempDir(), "trace")

	cases := map[string]struct {
		args   string
		groups []string // their shapes, sorted
	}{
		"values":   {kit.Fixture("nccl_job") + " values", []string{"2×8"}},
		"workload": {"allreduce", []string{"2×8"}},
		"groups":   {kit.Path("tests/peers/testdata/predicted.py"), []string{"1×8", "2×1"}},
		"ddp":      {"--trace " + traceDir + " " + train + " --zero 1", []string{"2×8"}},
		"fsdp1":    {train + " --zero 3 --fsdp1", []string{"2×8"}},
		"fms":      {train + " --zero 3 --fsdp1 --hybrid --compile --logits bfloat16", []string{"1×8", "2×1"}},
		"compiled": {train + " --zero 3 --compile", []string{"2×8"}},
		"hsdp":     {train + " --zero 3 --hybrid --checkpoint", []string{"1×8", "2×1"}},
		"tp":       {train + " --tp 4", []string{"1×4", "2×2"}},
		"pipeline": {train + " --stages 2 --microbatches 4", []string{"1×8", "2×1"}},
		"too big":  {"--gpu-memory 2g " + train + " --model llama-1b", nil},
	}

	// t.Parallel is not allowed after t.Chdir.
	var running sync.WaitGroup

	for name, c := range cases {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				result := runPrediction(t, strings.Fields(c.args))
				checkGroups(t, result, c.groups)

				if result.Trace != "" {
					checkPredictedTrace(t, result.Trace)
				}
			})
		})
	}

	// The four grids of docs/guides/choose-a-parallelism.md.
	for name, args := range map[string]string{
		"bucket-mb":    "--vary bucket-mb=0.01,25 " + train,
		"tp":           "--vary tp=1,8 --global-batch world_size/tp " + train + " --zero 3",
		"microbatches": "--vary microbatches=2,8 --global-batch microbatches*world_size/2 " + train + " --stages 2",
		"zero":         "--vary zero=0,1,2,3 " + train,
	} {
		running.Go(func() {
			t.Run("vary "+name, func(t *testing.T) {
				checkGrid(t, name, decodePrediction[vary.Result](t, strings.Fields(args)))
			})
		})
	}

	running.Wait()
}

// checkGrid expects every value of the one axis to be predicted, and to change the communication.
func checkGrid(t *testing.T, axis string, grid vary.Result) {
	t.Helper()

	communicationMS := map[float64]bool{}

	for _, c := range grid.Configurations {
		if c.Result == nil || !c.Fits {
			t.Fatalf("%s=%s: %s", axis, c.Settings[axis], c.Error)
		}

		t.Logf("%s=%s: %+v", axis, c.Settings[axis], c.Times)
		communicationMS[c.CommunicationMS] = true
	}

	if len(communicationMS) != len(grid.Axes[0].Values) {
		t.Errorf("%v gave only these times of communication: %v", grid.Axes, communicationMS)
	}
}

func runPrediction(t *testing.T, args []string) predict.Result {
	t.Helper()

	result := decodePrediction[predict.Result](t, args)
	t.Logf("%+v, peak %d MiB, %q", result.Times, result.PeakMemoryBytes>>20, result.Warnings)
	return result
}

func decodePrediction[T any](t *testing.T, args []string) T {
	t.Helper()

	argv := []string{kit.Gorun(), "predict", "--json", "--cluster=h100-ib", "--nnodes=2", "--nproc=8", "--steps=3"}

	output := kit.Run(nil, slices.Concat(argv, args)...)
	if strings.Contains(output.Stderr, "pass --allow-writes") {
		t.Log(output.Stderr)
		output = kit.Run(nil, slices.Concat(argv, []string{"--allow-writes"}, args)...)
	}

	var result T
	err := json.Unmarshal([]byte(output.Stdout), &result)
	if err != nil || strings.Contains(output.Stderr, "loss nan") {
		t.Fatalf("%v: %s", err, output.Stderr)
	}
	return result
}

// checkGroups takes no groups to mean that the job must not fit.
func checkGroups(t *testing.T, result predict.Result, want []string) {
	t.Helper()

	var shapes []string
	if result.Fits {
		for _, group := range result.Groups {
			shapes = append(shapes, group.String())
		}
	}

	slices.Sort(shapes)
	if !slices.Equal(shapes, want) || result.Fits != (want != nil) || result.Device.Kind != "cuda" {
		t.Errorf("groups %v, want %v; fits %v on %v", shapes, want, result.Fits, result.Device)
	}
}

func checkPredictedTrace(t *testing.T, dir string) {
	t.Helper()

	summary := kit.Run(nil, kit.Gorun(), "trace", "summary", dir, "--top", "100")
	for _, want := range []string{"ncclDevKernel_Predicted", "is a prediction"} {
		if !strings.Contains(summary.Stdout, want) {
			t.Errorf("no %q in %+v", want, summary)
		}
	}
}
