//go:build gpu

package gpu

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/gorun/gorun/tests/kit"
)

func TestStressAndSwapVerify(t *testing.T) {
	for _, job := range []string{
		"stress",
		"stress --streams 3 --graph --pinned=false --size 10m --matrix 100",
		"swap --set 300m",
	} {
		for _, c := range measure(t, strings.Fields(job+" --steps 5")...).Cases {
			throughput := c.Metrics["throughput"]
			t.Logf("%s: %.3f ms a step, %.0f %s", c.Name, c.MSPerStep.Median, throughput.Median, throughput.Unit)
		}
	}
}

func TestIPCRing(t *testing.T) {
	for _, ranks := range []int{2, 4} {
		for _, flags := range []string{
			"",
			"--mps",
			"--mps --transfer put --case cached",
			"--case cached --realloc-every 2",
			"--case cached --realloc-every 1 --transfer put",
		} {
			t.Run(fmt.Sprint(ranks, " ranks ", flags), func(t *testing.T) { checkIPCRing(t, ranks, flags) })
		}
	}
}

// checkIPCRing checks that the ring calls the store only for a barrier, or after a rank has reallocated its buffer.
func checkIPCRing(t *testing.T, ranks int, flags string) {
	job := fmt.Sprintf("ipc-ring --steps 20 --stall-timeout 20s --nproc %d %s", ranks, flags)

	for _, c := range measure(t, strings.Fields(job)...).Cases {
		storeCalls := c.Counters["store_calls"]
		t.Logf("%s: %.2f ms a step, %d store calls", c.Name, c.MSPerStep.Median, storeCalls)

		needsStore := c.Name == "barrier" || strings.Contains(flags, "realloc")
		if needsStore != (storeCalls > 0) {
			t.Errorf("%s: %d store calls; want some: %v", c.Name, storeCalls, needsStore)
		}
	}
}

func TestAGPUInUseIsRefused(t *testing.T) {
	tenant := exec.Command(kit.Gorun(), "stress", "--case", "launches", "--duration", "1m")
	if err := tenant.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = tenant.Process.Kill()
		_ = tenant.Wait() // it was killed
	})
	awaitProcessOnGPU(t)

	expectFailure(t, 2, "--force",
		"isolate", "--rounds", "1", "--victim", "stress/alloc", "--neighbour", "stress/alloc")
	expectFailure(t, 2, "--force", "hunt", "stress", "--trials", "1")
}

// awaitProcessOnGPU waits until nvidia-smi lists a process. It gives up after 30 seconds.
func awaitProcessOnGPU(t *testing.T) {
	deadline := time.Now().Add(30 * time.Second)
	for time.Now().Before(deadline) {
		output := kit.Run(nil, "nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader")
		if strings.TrimSpace(output.Stdout) != "" {
			return
		}
		time.Sleep(200 * time.Millisecond)
	}
	t.Log("nvidia-smi lists no process on the GPU")
}
