//go:build gpu

package gpu

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorun/gorun/tests/kit"
)

// leaveFree makes the GPU small until the test ends, since taking all of a large one takes a second.
func leaveFree(t *testing.T, gib string) {
	command := exec.Command(kit.Fixture("limits"), "ballast", gib)
	command.Stderr = os.Stderr

	stdin, err := command.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	stdout, err := command.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}

	t.Cleanup(func() {
		if err := errors.Join(stdin.Close(), command.Wait()); err != nil {
			t.Errorf("the ballast: %v", err)
		}
	})
	if _, err := stdout.Read(make([]byte, 1)); err != nil {
		t.Fatalf("the ballast did not start: %v", err)
	}
}

// Each scenario takes the whole GPU, so they run one at a time.
func TestSwapKeepsEachKindOfMemory(t *testing.T) {
	if err := kit.Scenario(nil, "swap_queries").Err(); err != nil {
		t.Errorf("the driver itself answers otherwise: %v", err)
	}

	leaveFree(t, "6")
	for _, scenario := range kit.SwapMemoryScenarios {
		t.Run(scenario, func(t *testing.T) {
			if scenario == "swap_fixed" {
				t.Skip("it fills the GPU while it holds managed memory, and oversubscribing that can hang a GPU")
			}

			dir := t.TempDir()
			env := append(kit.UnderOptimized(dir), "GORUN_GPU_SWAP=1", "GORUN_GPU_CLOCK_DIR="+dir)
			argv := slices.Concat([]string{"timeout", "30", kit.Fixture("limits")}, strings.Fields(scenario))
			if err := kit.Run(env, argv...).Err(); err != nil {
				t.Error(err)
			}
		})
	}
}

var swapModes = []trainingMode{
	{name: "conv", ranks: "1"},
	{name: "expandable", ranks: "1", allocator: "expandable_segments:True"},
	{name: "async", ranks: "1", allocator: "backend:cudaMallocAsync"},
	{name: "graph", ranks: "1"},
	{name: "compile", ranks: "1"},
	{name: "shared", ranks: "1"},
	{name: "ddp", ranks: "2"},
}

func swapProgram(args ...string) []string {
	return append([]string{"python3", kit.Path("tests/gpu/testdata/swap_programs.py")}, args...)
}

// startSwapModes runs every mode at once, with gorun's flags before the program and its arguments after the mode. The
// function that it returns waits for them.
func startSwapModes(env, flags []string, args ...string) func() []kit.Output {
	outputs := make([]kit.Output, len(swapModes))

	var running sync.WaitGroup
	for i, mode := range swapModes {
		gorun := []string{kit.Gorun(), "--timeout", "150s", "--nproc", mode.ranks}
		argv := slices.Concat(gorun, flags, swapProgram(mode.name), args)
		settings := []string{"PYTORCH_CUDA_ALLOC_CONF=" + mode.allocator, "TORCHINDUCTOR_COMPILE_THREADS=1"}
		running.Go(func() { outputs[i] = kit.Run(append(settings, env...), argv...) })
	}

	return func() []kit.Output {
		running.Wait()
		return outputs
	}
}

// startGreedyNeighbour starts a job that puts every other out, again and again, until the test ends.
func startGreedyNeighbour(t *testing.T, nodeDir, startFile string) {
	argv := swapProgram("neighbour", startFile)
	command := exec.Command(argv[0], argv[1:]...)
	command.Env = slices.Concat(os.Environ(), kit.UnderOptimized(t.TempDir()),
		[]string{nodeDir, "GORUN_GPU_SWAP=1", "CUDA_TASK_PRIORITY=0"})

	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdin, err := command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		t.Fatal(err)
	}

	t.Cleanup(func() {
		_ = stdin.Close() // Wait reports any trouble
		if err := command.Wait(); err != nil {
			t.Errorf("the neighbour: %v", err)
		}
		if t.Failed() {
			t.Logf("the neighbour's log:\n%s", stderr.String())
		}
	})
}

// awaitReady waits until the neighbour and every rank have set themselves up. If one never does, the test goes on, to
// show why.
func awaitReady(t *testing.T, startFile string) {
	want := 1
	for _, mode := range swapModes {
		ranks, _ := strconv.Atoi(mode.ranks) // they are constants
		want += ranks
	}

	var ready []string
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		ready, _ = filepath.Glob(startFile + ".ready.*") // the pattern is well formed
		if len(ready) == want {
			return
		}
	}
	t.Errorf("%d of %d processes became ready", len(ready), want)
}

func TestPyTorchGivesTheSameResultsWhileItIsSwapped(t *testing.T) {
	leaveFree(t, "40")
	nodeDir := "GORUN_GPU_CLOCK_DIR=" + t.TempDir()
	startFile := filepath.Join(t.TempDir(), "start")

	// All start together, to save time. The neighbour begins once those that could not give way to it have ended.
	startGreedyNeighbour(t, nodeDir, startFile)
	swapFlags := []string{"--interposer", "optimized", "--gpu-swap"}
	waitForSwapped := startSwapModes([]string{nodeDir, "LIBCUDA_LOG_LEVEL=4"}, swapFlags, startFile)
	began := time.Now()
	wanted := startSwapModes(nil, nil)()
	t.Logf("with no interposer they took %.0f s", time.Since(began).Seconds())
	awaitReady(t, startFile)
	if err := os.WriteFile(startFile, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	swapped := waitForSwapped()

	for i, mode := range swapModes {
		t.Run(mode.name, func(t *testing.T) {
			if err := wanted[i].Err(); err != nil {
				t.Errorf("it fails with no interposer: %s", tail(err.Error()))
			}

			_, want, _ := strings.Cut(wanted[i].Stdout, "results ")
			_, got, _ := strings.Cut(swapped[i].Stdout, "results ")
			if swapped[i].Status != 0 || got != want || want == "" {
				t.Errorf("status %d and %q, want %q\n%s", swapped[i].Status, got, want, tail(swapped[i].Stderr))
			}

			evictions := strings.Count(swapped[i].Stderr, "MiB from device")
			t.Logf("its memory was moved out %d times", evictions)
			if evictions == 0 {
				t.Error("it was never swapped out")
			}
		})
	}
}

// tail returns the last lines of a log, without the library's lines on each move.
func tail(log string) string {
	lines := slices.DeleteFunc(strings.Split(log, "\n"), func(line string) bool {
		return strings.Contains(line, "] moved ")
	})
	return strings.Join(lines[max(0, len(lines)-12):], "\n")
}
